"""Where a signal's queries go: the application's database, a URL, an engine or a Django alias."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from eventstore._app.app import current_app
from eventstore._sql.consistency import LIBPQ_TIMEOUTS, TIMEOUT_SECONDS
from eventstore._support.names import describe
from eventstore.errors import ConfigurationError

Query = Callable[[str, Sequence[Any]], Sequence[Any]]
_Opened = AbstractContextManager[tuple[str, Query]]
"""Gives the kind of database, as in "postgresql", and a function that returns a query's rows."""

# For this transaction only, so it suits PgBouncer and leaves a borrowed connection as it was.
_LIMIT_TIME = f"SET LOCAL statement_timeout = '{TIMEOUT_SECONDS}s'"


def source_of(database: Any) -> Callable[[], _Opened]:
    """Opens nothing."""
    if database is None:
        return _of_the_application
    if isinstance(database, str) and re.fullmatch(r"[\w.-]+", database):
        return partial(_of_alias, database)
    import sqlalchemy

    if isinstance(database, sqlalchemy.Engine):
        vendor = database.dialect.name
        return partial(_of_engine, database) if vendor == "postgresql" else partial(_not_postgres, vendor)
    # An async engine's connections belong to an event loop, so only its URL is used.
    url = database.url if hasattr(database, "sync_engine") else database
    if not isinstance(url, str | sqlalchemy.URL):
        raise ConfigurationError(
            f"database must be a URL, an SQLAlchemy engine or a Django alias, got {describe(database)}."
        )
    try:
        return partial(_of_url, sqlalchemy.make_url(url))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ConfigurationError("database is not a URL such as postgresql+psycopg://host/name.") from None


def _of_the_application() -> _Opened:
    if url := current_app().settings.database_url:
        return source_of(url)()
    if _django_connections() is None:
        raise ConfigurationError("give it database=, or give database_url= to EventStore.configure")
    return _of_alias("default")


def _of_url(url: Any) -> _Opened:
    from eventstore._sql.sqlalchemy.engines import Engines
    from eventstore._sql.sqlalchemy.impatient import impatient_engine

    if url.get_backend_name() not in ("postgresql", "postgres"):
        return _not_postgres(url.get_backend_name())
    with_driver = Engines(url.render_as_string(hide_password=False), "database").sync().url
    # One connection for all of a process's signals, apart from the pool that its jobs may exhaust.
    return _of_engine(impatient_engine(with_driver, 1))


def _not_postgres(vendor: str) -> _Opened:
    return nullcontext((vendor, lambda sql, parameters: []))


@contextmanager
def _of_engine(engine: Any) -> Iterator[tuple[str, Query]]:
    with engine.connect().execution_options(isolation_level="READ COMMITTED") as connection:
        connection.exec_driver_sql(_LIMIT_TIME)
        yield "postgresql", lambda sql, parameters: connection.exec_driver_sql(sql, tuple(parameters)).all()


@contextmanager
def _of_alias(alias: str) -> Iterator[tuple[str, Query]]:
    connections = _django_connections()
    if connections is None or alias not in connections:
        raise ConfigurationError("its database= is neither a URL nor an alias in Django's DATABASES")
    # Not the thread's own, which may be in a transaction, and which nothing would close.
    connection = connections.create_connection(alias)
    if connection.vendor != "postgresql":
        yield connection.vendor, lambda sql, parameters: []
        return
    options = LIBPQ_TIMEOUTS | connection.settings_dict["OPTIONS"]
    connection.settings_dict = connection.settings_dict | {"OPTIONS": options, "AUTOCOMMIT": False}

    def query(sql: str, parameters: Sequence[Any]) -> Sequence[Any]:
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall()) if cursor.description else []

    try:
        query(_LIMIT_TIME, [])
        yield "postgresql", query
        connection.rollback()
    finally:
        connection.close()


def _django_connections() -> Any:
    if "django.conf" not in sys.modules or not sys.modules["django.conf"].settings.configured:
        return None
    from django.db import connections

    return connections
