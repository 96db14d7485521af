"""Has a transaction on SQLite take the write lock as it begins.

One that has read cannot wait for that lock, and fails at once if another connection has it. The relay, the
workers and history are such connections, so an application that had none would begin to fail.
"""

from collections.abc import Callable
from typing import Any

from django.db import connections
from django.db.backends.signals import connection_created


def begin_immediately(alias: str) -> None:
    def wrap(connection: Any, **_: object) -> None:
        is_ours = connection.alias == alias and connection.vendor == "sqlite"
        if is_ours and _with_the_lock not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, _with_the_lock)

    connection_created.connect(wrap, weak=False)
    for connection in connections.all(initialized_only=True):
        wrap(connection)


def _with_the_lock(execute: Callable[..., object], sql: object, *rest: Any) -> object:
    # Django names the mode if the project has chosen one.
    if sql == "BEGIN" and _may_wait(rest[-1]["connection"]):
        sql = "BEGIN IMMEDIATE"
    return execute(sql, *rest)


def _may_wait(connection: Any) -> bool:
    """Nothing can wait for a lock in memory. With ATOMIC_REQUESTS, every page would wait for every writer."""
    return not (connection.is_in_memory_db() or connection.settings_dict["ATOMIC_REQUESTS"])
