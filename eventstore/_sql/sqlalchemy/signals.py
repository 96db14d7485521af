"""Connections for the health signals of `contrib.postgres`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from sqlalchemy import URL, Engine, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.asyncio import AsyncEngine

from eventstore._sql.database import Execute
from eventstore._sql.sqlalchemy.engines import Engines, execute_on
from eventstore._support.names import describe
from eventstore.errors import ConfigurationError


def source_of(database: object) -> Callable[[], AbstractContextManager[Execute | str]]:
    """Opens nothing."""
    if isinstance(database, Engine):
        return partial(_open, database.url, database)
    # An async engine's connections belong to an event loop, so only its URL is used.
    url = database.url if isinstance(database, AsyncEngine) else database
    if not isinstance(url, str | URL):
        raise ConfigurationError(
            f"database must be a URL, an SQLAlchemy engine or a Django alias, got {describe(database)}."
        )
    try:
        return partial(_open, make_url(url), None)
    except (ArgumentError, ValueError):
        raise ConfigurationError("database is not a URL such as postgresql+psycopg://host/name.") from None


@contextmanager
def _open(url: URL, engine: Engine | None) -> Iterator[Execute | str]:
    if url.get_backend_name() not in ("postgresql", "postgres"):
        yield url.get_backend_name()
        return
    # One connection for all of a process's signals, apart from the pool that its jobs may exhaust.
    engine = engine or Engines(url, "database").impatient(1)
    with engine.connect().execution_options(isolation_level="READ COMMITTED") as connection:
        yield partial(execute_on, connection)
