"""The library's own connections to one database: per process, checked before use, and bounded."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeVar

from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from eventstore._sql.sqlalchemy.sqlite import nest_savepoints
from eventstore.errors import ConfigurationError

E = TypeVar("E", Engine, AsyncEngine)

MAX_CONNECTIONS = 16
_PATIENCE = 30

# By database and whether the engine is async: SQLAlchemy's name for each driver, and its module.
_DRIVERS = {
    ("postgresql", False): {"psycopg": "psycopg", "psycopg2": "psycopg2", "pg8000": "pg8000"},
    ("postgresql", True): {"psycopg": "psycopg", "asyncpg": "asyncpg"},
    ("sqlite", False): {"pysqlite": "sqlite3"},
    ("sqlite", True): {"aiosqlite": "aiosqlite"},
}

# libpq refuses an option that it does not know.
_ASYNCPG_OPTIONS = {"prepared_statement_cache_size", "statement_cache_size", "command_timeout", "timeout"}


class Engines:
    """`option` names the URL in errors. It may name a sync or an async driver, and serves for both kinds."""

    def __init__(self, url: str, option: str) -> None:
        try:
            parsed = make_url(url)
        except (ArgumentError, ValueError):
            raise ConfigurationError(
                f'{option} is no database URL. Give one like "postgresql+psycopg://user:password@host/name" '
                'or "sqlite:///app.db".'
            ) from None
        self.url = parsed.set(drivername="postgresql") if parsed.drivername == "postgres" else parsed
        self.dialect = self.url.get_backend_name()
        if (self.dialect, False) not in _DRIVERS:
            raise ConfigurationError(f"{option} names a {self.dialect} database. Use PostgreSQL or SQLite.")
        if self.dialect != "sqlite" and "@" in f"{self.url.host}{self.url.database}":
            raise ConfigurationError(f'{option} has a second "@". In a password, write it as %40.')
        if self.dialect == "sqlite" and self.url.database:
            nest_savepoints(self.url.database)
        self._option = option
        # A parent's stay here unused: closing them would end its connections too.
        self._made: dict[tuple[int, bool], Any] = {}

    @property
    def label(self) -> str:
        # Not the URL, whose query may hold a password.
        return f'The {"SQLite" if self.dialect == "sqlite" else "PostgreSQL"} database "{self.url.database}"'

    def sync(self) -> Engine:
        """Opens no connection."""
        return self._engine(create_engine, is_async=False)

    def asynchronous(self) -> AsyncEngine:
        """Opens no connection. For the one event loop that runs a process's jobs."""
        return self._engine(create_async_engine, is_async=True)

    def _engine(self, create: Callable[..., E], *, is_async: bool) -> E:
        key = (os.getpid(), is_async)
        if key not in self._made:
            url = self._with_driver(is_async)
            wait = "connect_timeout" if url.get_driver_name().startswith("psycopg") else "timeout"
            self._made.setdefault(
                key,
                create(
                    url,
                    pool_pre_ping=True,
                    pool_size=MAX_CONNECTIONS,
                    max_overflow=0,
                    pool_timeout=_PATIENCE,
                    pool_use_lifo=True,
                    hide_parameters=True,
                    connect_args={} if wait in url.query else {wait: _PATIENCE},
                ),
            )
        engine: E = self._made[key]
        return engine

    def _with_driver(self, is_async: bool) -> URL:
        url, drivers = self.url, _DRIVERS[self.dialect, is_async]
        if self.dialect == "sqlite" and url.database in (None, "", ":memory:"):
            raise ConfigurationError(
                f"{self._option} is an in-memory database, which no other connection can see. Give a file."
            )
        named = url.drivername.partition("+")[2]
        installed = [name for name, module in drivers.items() if find_spec(module)]
        if not installed:
            package = "aiosqlite" if self.dialect == "sqlite" else '"psycopg[binary]"'
            raise ConfigurationError(
                f"{self._option} needs {'an async' if is_async else 'a sync'} driver for this. "
                f"Run `pip install {package}`; the URL can stay as it is."
            )
        driver = named if named in installed else installed[0]
        ours, theirs = ("ssl", "sslmode") if driver == "asyncpg" else ("sslmode", "ssl")
        query = {ours if name == theirs else name: value for name, value in url.query.items()}
        if named == "asyncpg" != driver:
            query = {name: value for name, value in query.items() if name not in _ASYNCPG_OPTIONS}
        return url.set(drivername=f"{self.dialect}+{driver}", query=query)
