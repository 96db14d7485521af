"""Follows each connection's transaction into the coroutines and helper threads of the code that uses it.

Only its own thread may use a connection, so their rows wait. They are inserted before its next statement or
its commit, so they always belong to the innermost savepoint, and any rollback drops them all.
"""

import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from eventstore.contrib.django._wrappers import wrap_statements

lock = threading.Lock()


@dataclass(eq=False)
class Followed:
    connection: weakref.ref[BaseDatabaseWrapper]
    is_open: bool = True
    waiting: list[Callable[[], None]] = field(default_factory=list)

    def insert_waiting(self) -> None:
        with lock:
            inserts, self.waiting = self.waiting, []  # An insert is a statement too.
        try:
            while inserts:
                inserts[0]()
                del inserts[0]
        finally:
            self.waiting[:0] = inserts  # So that no commit goes without them.


_used: ContextVar[tuple[Followed, ...]] = ContextVar("eventstore_django_transactions", default=())
_by_connection: weakref.WeakKeyDictionary[BaseDatabaseWrapper, Followed] = weakref.WeakKeyDictionary()


def is_open(connection: Any) -> bool:
    if connection.connection is None:
        return not connection.settings_dict["AUTOCOMMIT"]
    return bool(connection.in_atomic_block or not connection.autocommit)


def is_in_a_test(connection: Any) -> bool:
    return bool(connection.atomic_blocks and connection.atomic_blocks[0]._from_testcase)


def is_only_the_tests(connection: Any) -> bool:
    return is_in_a_test(connection) and connection.atomic_blocks[-1]._from_testcase


def inherited() -> dict[BaseDatabaseWrapper, Followed]:
    """The open transactions that this code, or the code that started it, has begun or used."""
    live = [(each.connection(), each) for each in _used.get() if each.is_open]
    return {connection: each for connection, each in live if connection and connection.connection}


def _note(connection: BaseDatabaseWrapper) -> None:
    if not is_open(connection) or _by_connection.get(connection) in _used.get():
        return
    if connection in connections.all(initialized_only=True):
        transaction = _by_connection.setdefault(connection, Followed(weakref.ref(connection)))
        _used.set((*inherited().values(), transaction))


def _end(connection: BaseDatabaseWrapper) -> Followed | None:
    with lock:
        if transaction := _by_connection.pop(connection, None):
            transaction.is_open = False
    return transaction


def _around_a_statement(execute: Callable[..., object], sql: object, *rest: Any) -> object:
    connection = rest[-1]["connection"]
    if (transaction := _by_connection.get(connection)) and transaction.waiting:
        if str(sql).upper().startswith("ROLLBACK"):
            transaction.waiting.clear()
        else:
            transaction.insert_waiting()
    _note(connection)
    return execute(sql, *rest)


def _before_commit(connection: BaseDatabaseWrapper) -> None:
    try:
        while transaction := _end(connection):  # Its inserts are noted as a transaction again.
            transaction.insert_waiting()
    except BaseException:
        connection.rollback()  # `atomic` does that only for a database's own errors.
        raise


def _surround(name: str, before: Callable[[BaseDatabaseWrapper], object]) -> None:
    original = getattr(BaseDatabaseWrapper, name)

    @wraps(original)
    def method(connection: BaseDatabaseWrapper, *args: object, **options: object) -> None:
        if not connection.in_atomic_block:  # Otherwise Django refuses the call.
            before(connection)
        original(connection, *args, **options)
        if name == "set_autocommit":
            _note(connection)

    setattr(BaseDatabaseWrapper, name, method)


@cache
def follow_connections() -> None:
    wrap_statements(_around_a_statement)
    # Django has no hook for the start of a transaction, for the moment before its commit, or for a rollback.
    _surround("set_autocommit", _end)
    _surround("commit", _before_commit)
    _surround("rollback", _end)
