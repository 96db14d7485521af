"""Finds the transaction that a publish joins when nothing names one."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import URL, Connection, inspect
from sqlalchemy.exc import UnboundExecutionError
from sqlalchemy.orm import Session

from eventstore._sql.sqlalchemy.activity import uses
from eventstore._sql.sqlalchemy.followed import Bind, Followed, Holder, followed
from eventstore._sql.sqlalchemy.impatient import ONLY_READS
from eventstore._sql.sqlalchemy.same_database import is_same_database
from eventstore._sql.sqlalchemy.tables import outbox
from eventstore._sql.sqlalchemy.transaction import SessionTransaction
from eventstore._support.owners import current_owner, is_alive
from eventstore.errors import ConfigurationError

_Found = tuple[Holder, Bind]


def ambient_transaction(database: URL) -> SessionTransaction | None:
    """This thread's or task's own; failing that, one of the code that started it."""
    if not (known := [use for use in uses.get() if use.transaction.is_open]):
        return None
    for owner in dict.fromkeys([current_owner(), *(use.owner() for use in reversed(known))]):
        if not is_alive(owner):
            continue
        found: dict[Holder, _Found] = {}
        for transaction in [use.transaction for use in known if use.owner() is owner and _is_held(use[0])]:
            if candidate := _candidate(transaction, database):
                holder, bind = candidate
                # A session that was given a connection is in that connection's transaction.
                key = bind if isinstance(bind, Connection) else holder
                if key not in found or isinstance(holder, Session):
                    found[key] = candidate
        if len(found) > 1:
            raise ConfigurationError(
                f"{len(found)} transactions are open here, so it is not clear which one this commits with. "
                "Pass session=, or outbox=False to send it at once."
            )
        for holder, bind in found.values():
            followed(holder).expect_an_end(holder)
            return SessionTransaction(holder, owner, bind)
    return None


def _is_held(transaction: Followed) -> bool:
    """A session that was dropped unclosed lives on in a cycle with its transaction, and will never commit."""
    # That transaction's reference and the argument. It is only a hint: the collector decides.
    if (transaction.is_explicit or transaction.session is None) and sys.getrefcount(
        transaction.holder()
    ) <= 2:
        gc.collect()
    return transaction.holder() is not None


def _candidate(transaction: Followed, database: URL) -> _Found | None:
    holder = transaction.holder()
    if holder is None or not (outermost := holder.get_transaction()) or not outermost.is_active:
        return None
    if isinstance(holder, Session):
        binds = (bind for bind in _binds(holder, transaction) if _has_the_outbox(bind, database))
        return next(((holder, bind) for bind in binds), None)
    if (session := transaction.session) and session.is_open:
        if not _is_held(session):
            return None
        # Closing a session that has only read also rolls back its savepoint.
        if (through_session := _candidate(session, database)) or holder.in_nested_transaction():
            return through_session
    captures = transaction.is_explicit or transaction.has_written or holder.in_nested_transaction()
    return (holder, holder) if captures and _has_the_outbox(holder, database) else None


def _binds(session: Session, transaction: Followed) -> Iterator[Bind]:
    """Those on which the session is meant to commit."""
    is_explicit = transaction.is_explicit or session.in_nested_transaction()
    for reference in transaction.connections:
        connection = reference()
        if connection and (is_explicit or (transaction.has_written and followed(connection).has_written)):
            yield connection
    changed = [*session.new, *session.deleted, *filter(session.is_modified, session.dirty)]
    with suppress(UnboundExecutionError):
        for cls in dict.fromkeys(map(type, changed)):
            yield session.get_bind(inspect(cls))
        if is_explicit:
            yield from getattr(session, "binds", {}).values()
            yield session.get_bind(clause=outbox.insert())


def _has_the_outbox(bind: Bind, database: URL) -> bool:
    options = bind.get_execution_options()
    level = options.get("isolation_level") or getattr(bind.dialect, "_on_connect_isolation_level", None)
    if level == "AUTOCOMMIT" or options.get("postgresql_readonly") or options.get(ONLY_READS):
        return False
    return is_same_database(database, bind.engine.url)
