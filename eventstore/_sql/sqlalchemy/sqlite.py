"""Keeps a savepoint on the application's SQLite database inside its outer transaction.

Python's driver begins a transaction only before a write. A savepoint that comes first is then the
transaction itself, and releasing it would commit its events, though the outer one may yet roll back.
"""

from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, event

_files: set[Path] = set()


def nest_savepoints(file: str) -> None:
    if not _files:
        event.listen(Engine, "savepoint", _begin_first)
    _files.add(Path(file).resolve())


def _begin_first(connection: Connection, name: object) -> None:
    if connection.dialect.name == "sqlite" and Path(connection.engine.url.database or "").resolve() in _files:
        driver: Any = connection.connection.driver_connection
        commits_by_itself = driver.isolation_level is None or getattr(driver, "autocommit", None) is True
        if not driver.in_transaction and not commits_by_itself:
            connection.exec_driver_sql("BEGIN")
