"""Follows the outermost transaction of each session and connection, and inserts the rows that wait for it.

A row waits when its publisher cannot use the connection: a plain `publish` cannot await, and another thread
or task must not interrupt the owner. Waiting rows are inserted before any savepoint or commit, so they always
belong to the innermost level, and any rollback drops them all.
"""

from __future__ import annotations

import logging
import threading
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy import Connection, Engine, event
from sqlalchemy.orm import Session, SessionTransaction

from eventstore._sql.surrounding import TooLateToJoin

logger = logging.getLogger("eventstore.outbox")

Holder = Session | Connection
Bind = Engine | Connection


@dataclass
class Waiting:
    bind: Bind | None  # Which of a session's.
    insert: Callable[[Connection], None]
    dropped: bool = False


@dataclass(eq=False)
class Followed:
    """It holds nothing that would keep its session or connection alive."""

    holder: weakref.ref[Holder]
    is_open: bool = True
    is_committing: bool = False
    is_explicit: bool = False
    has_written: bool = False
    session: Followed | None = None  # Of a connection: the session that is using it.
    connections: list[weakref.ref[Connection]] = field(default_factory=list)  # Of a session.
    waiting: deque[Waiting] = field(default_factory=deque)
    farewell: weakref.finalize[[], Holder] | None = None

    def hold(self, waiting: Waiting) -> None:
        with _lock:
            if self.is_committing or not self.is_open:
                raise TooLateToJoin
            self.waiting.append(waiting)

    def insert_waiting(self, connect: Callable[[Bind | None], Connection]) -> None:
        while self.waiting:
            # It stays until it is in, so that a commit which is tried again does not go without it.
            self.waiting[0].insert(connect(self.waiting[0].bind))
            self.waiting.popleft()

    def drop_waiting(self) -> None:
        while self.waiting:
            self.waiting.popleft().dropped = True

    def expect_an_end(self, holder: Holder) -> None:
        self.farewell = self.farewell or weakref.finalize(holder, _report_abandoned)

    def end(self) -> None:
        with _lock:
            self.is_open = False
        self.drop_waiting()
        if self.farewell:
            self.farewell.detach()


_lock = threading.Lock()
_by_holder: weakref.WeakKeyDictionary[Holder, Followed] = weakref.WeakKeyDictionary()


def followed(holder: Holder) -> Followed:
    """The transaction that it has open, or is just beginning."""
    return _by_holder.get(holder) or _by_holder.setdefault(holder, Followed(weakref.ref(holder)))


def _report_abandoned() -> None:
    logger.error(
        "Events or jobs were dropped with a transaction that was never committed, rolled back or closed. "
        "End each session's transaction, as `with session.begin():` does."
    )


def _end(holder: Holder, *_: object) -> None:
    if transaction := _by_holder.pop(holder, None):
        transaction.end()


def _drop_waiting(holder: Holder, *_: object) -> None:
    if transaction := _by_holder.get(holder):
        transaction.drop_waiting()


def _stop_taking(holder: Holder) -> None:
    if transaction := _by_holder.get(holder):
        with _lock:
            transaction.is_committing = True


def _before_session_commit(session: Session) -> None:
    if not session.in_nested_transaction():
        _stop_taking(session)
    if transaction := _by_holder.get(session):
        transaction.insert_waiting(lambda bind: session.connection({"bind": bind}))


def _after_session_begins(session: Session, level: SessionTransaction) -> None:
    if level.nested and (parent := level.parent) and (transaction := _by_holder.get(session)):
        transaction.insert_waiting(lambda bind: parent.connection(None, bind=bind))


def _after_session_ends(session: Session, level: SessionTransaction) -> None:
    if level.parent is None:
        _end(session)


def _before_savepoint(connection: Connection, *_: object) -> None:
    if transaction := _by_holder.get(connection):
        transaction.insert_waiting(lambda _: connection)


def _before_commit(connection: Connection, *_: object) -> None:
    _stop_taking(connection)
    try:
        _before_savepoint(connection)
    except BaseException:
        if not connection.invalidated:
            connection.connection.rollback()  # SQLAlchemy assumes that a failed commit has ended it.
        raise
    finally:
        _end(connection)


event.listen(Session, "after_transaction_create", _after_session_begins)
event.listen(Session, "before_commit", _before_session_commit)
event.listen(Session, "after_rollback", _drop_waiting)
event.listen(Session, "after_transaction_end", _after_session_ends)
for _listener, _names in (
    (_before_savepoint, ["savepoint", "release_savepoint"]),
    (_before_commit, ["commit", "prepare_twophase", "commit_twophase"]),
    (_drop_waiting, ["rollback_savepoint"]),
    (_end, ["rollback", "rollback_twophase"]),
):
    for _name in _names:
        event.listen(Engine, _name, _listener)
