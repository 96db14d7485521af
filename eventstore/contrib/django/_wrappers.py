"""Gives connections an execute wrapper for good. Django offers one only for the length of a block."""

from collections.abc import Callable

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created


def wrap_statements(
    wrapper: Callable[..., object], where: Callable[[BaseDatabaseWrapper], bool] = lambda _: True
) -> None:
    def add(connection: BaseDatabaseWrapper, **_: object) -> None:
        # First, since it may connect inside an `execute_wrapper` block, whose end takes the last one off.
        if where(connection) and wrapper not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, wrapper)

    connection_created.connect(add, weak=False)
    for connection in connections.all(initialized_only=True):
        add(connection)
