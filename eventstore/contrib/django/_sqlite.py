"""Has a transaction on SQLite take the write lock as it begins.

One that has read cannot wait for that lock, and fails at once if another connection has it. The relay, the
workers and history are such connections, so an application that had none would begin to fail.
"""

from collections.abc import Callable
from typing import Any

from eventstore.contrib.django._wrappers import wrap_statements


def begin_immediately(alias: str) -> None:
    wrap_statements(_with_the_lock, where=lambda each: each.alias == alias and each.vendor == "sqlite")


def _with_the_lock(execute: Callable[..., object], sql: object, *rest: Any) -> object:
    # Django names the mode if the project has chosen one.
    if sql == "BEGIN" and _may_wait(rest[-1]["connection"]):
        sql = "BEGIN IMMEDIATE"
    return execute(sql, *rest)


def _may_wait(connection: Any) -> bool:
    """Nothing can wait for a lock in memory. With ATOMIC_REQUESTS, every page would wait for every writer."""
    return not (connection.is_in_memory_db() or connection.settings_dict["ATOMIC_REQUESTS"])
