"""Has a transaction on SQLite take the write lock as it begins.

One that has read cannot wait for that lock, and fails at once if another connection has it. The relay, the
workers and history are such connections, so an application that had none would begin to fail.
"""

from collections.abc import Callable
from typing import Any

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from eventstore.contrib.django._setting import Aliases


def begin_immediately(aliases: Aliases) -> None:
    def with_the_lock(execute: Callable[..., object], sql: object, *rest: Any) -> object:
        # Django names the mode if the project has chosen one.
        if sql == "BEGIN" and aliases.may_have_outbox(rest[-1]["connection"].alias):
            sql = "BEGIN IMMEDIATE"
        return execute(sql, *rest)

    def wrap(connection: BaseDatabaseWrapper, **_: object) -> None:
        is_declared = connection.alias in connections.settings
        if is_declared and connection.vendor == "sqlite" and with_the_lock not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, with_the_lock)

    connection_created.connect(wrap, weak=False)
    for connection in connections.all(initialized_only=True):
        wrap(connection)
