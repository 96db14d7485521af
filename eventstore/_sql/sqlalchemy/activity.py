"""Notes which transactions the running code has used, how each was begun, and whether it has written."""

from __future__ import annotations

import re
import sys
import weakref
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

from sqlalchemy import Connection, Engine, event
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.orm import Session, SessionTransaction, SessionTransactionOrigin

from eventstore._config import settings
from eventstore._sql.sqlalchemy.followed import Followed, followed
from eventstore._support.owners import Owner, current_owner, shared_within_a_request

_COMMENT = r"--[^\n]*+|/\*.*?\*/"
_NOT_CODE = re.compile(rf"{_COMMENT}|'[^']*+'", re.DOTALL)
_FIRST_WORDS = re.compile(rf"(?:[\s(]|{_COMMENT})*+(\w+)\s*(TEMP)?", re.DOTALL | re.IGNORECASE)
_WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "TRUNCATE", "CALL", "CREATE", "ALTER", "DROP"}
_WRITE_AFTER_WITH = re.compile(r"[()]\s*(INSERT|UPDATE|DELETE|MERGE|REPLACE\s+INTO)\s", re.IGNORECASE)


class Use(NamedTuple):
    transaction: Followed
    owner: weakref.ref[Owner]


uses: ContextVar[tuple[Use, ...]] = ContextVar("eventstore_transactions", default=())
shared_within_a_request(uses)


def _note(transaction: Followed) -> None:
    owner, known = current_owner(), uses.get()
    for use in known:
        if use.transaction is transaction and use.owner() is owner:
            return
    live = [use for use in known if use.transaction.is_open and use.transaction.holder() is not None]
    uses.set((*live, Use(transaction, weakref.ref(owner))))


def _session_begins(session: Session, level: SessionTransaction) -> None:
    if level.parent is None:
        followed(session).is_explicit = level.origin is SessionTransactionOrigin.BEGIN
    _note(followed(session))


def _session_is_changed(session: Session, instance: object) -> None:
    _note(followed(session))


def _session_connects(session: Session, level: SessionTransaction, connection: Connection) -> None:
    if level.parent is None:
        followed(connection).session = followed(session)
        followed(session).connections.append(weakref.ref(connection))


def _connection_begins(connection: Connection) -> None:
    # The event is the same whoever begins. Only the caller of `begin` tells them apart.
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not Connection.begin.__code__:
        frame = frame.f_back
    caller = frame.f_back.f_code.co_name if frame and frame.f_back else None  # None under `await`.
    if caller not in ("_autobegin", "_connection_for_bind"):
        followed(connection).is_explicit = True
        _note(followed(connection))


def _statement_ran(
    connection: Connection,
    cursor: object,
    statement: str,
    parameters: object,
    context: DefaultExecutionContext | None,
    many: bool,
) -> None:
    if not connection.in_transaction() or (settings.configured and not settings.configured.database_url):
        return
    transaction = followed(connection)
    writes = bool(context and context.is_crud) or _is_a_write(statement)
    for each in (transaction, transaction.session):
        # Reading does not adopt a transaction in which an earlier job or request has left its writes.
        if each and each.is_open and (writes or not (each.has_written or each.is_explicit)):
            each.has_written |= writes
            _note(each)


def _is_a_write(statement: str) -> bool:
    """In doubt it is not, since an event that joins a transaction which only reads is lost with it."""
    if not (words := _FIRST_WORDS.match(statement)):
        return False
    verb = words[1].upper()
    if verb == "WITH":
        return bool(_WRITE_AFTER_WITH.search(_NOT_CODE.sub(" ", statement)))
    return verb in _WRITES and not (verb == "CREATE" and words[2])


event.listen(Session, "after_transaction_create", _session_begins)
event.listen(Session, "after_begin", _session_connects)
event.listen(Session, "before_attach", _session_is_changed)
event.listen(Engine, "begin", _connection_begins)
event.listen(Engine, "after_cursor_execute", _statement_ran)
