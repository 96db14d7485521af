"""For the test helpers, which write no row: tells whether one would have been rolled back."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from threading import Event

from sqlalchemy import Connection, event

_ledgers: weakref.WeakKeyDictionary[Connection, _Ledger] = weakref.WeakKeyDictionary()


class _Ledger:
    def __init__(self, connection: Connection) -> None:
        self.open: list[Event] = []
        # Where each savepoint began. One that is older than this ledger began at 0.
        self._marks: list[int] = []
        event.listen(connection, "savepoint", lambda *_: self._marks.append(len(self.open)))
        event.listen(connection, "release_savepoint", lambda *_: self._leave_savepoint())
        event.listen(connection, "rollback_savepoint", lambda *_: self._undo(self._leave_savepoint()))
        event.listen(connection, "rollback", lambda *_: self._undo(0))
        event.listen(connection, "begin", lambda *_: self._start_afresh())

    def _leave_savepoint(self) -> int:
        return self._marks.pop() if self._marks else 0

    def _undo(self, start: int) -> None:
        while len(self.open) > start:
            self.open.pop().set()

    def _start_afresh(self) -> None:
        self.open, self._marks = [], []


def watch_for_rollback(connection: Connection) -> Callable[[], bool]:
    if connection not in _ledgers:
        _ledgers[connection] = _Ledger(connection)
    rolled_back = Event()
    _ledgers[connection].open.append(rolled_back)
    return rolled_back.is_set
