"""Whether an application's engine leads to the database that `database_url` names."""

from functools import lru_cache
from pathlib import Path

from sqlalchemy import URL, Engine
from sqlalchemy.exc import SQLAlchemyError

from eventstore._sql.sqlalchemy.engines import Engines
from eventstore._sql.sqlalchemy.impatient import impatient_engine
from eventstore.errors import ConfigurationError

_TAKES_ROWS = "SELECT NOT pg_is_in_recovery() AND to_regclass('eventstore_outbox') IS NOT NULL"


@lru_cache(maxsize=1_024)
def is_same_database(ours: URL, theirs: URL) -> bool:
    if ours.get_backend_name() != theirs.get_backend_name():
        return False
    if ours.get_backend_name() == "sqlite":
        return _file(ours) == _file(theirs)
    if ours.database != theirs.database:
        return False
    return _server(ours) == _server(theirs) or (any(_server(theirs)[0]) and _takes_rows(theirs))


def _file(url: URL) -> Path:
    return Path((url.database or "").removeprefix("file:")).resolve()


def _server(url: URL) -> tuple[tuple[object, ...], str]:
    return (url.host, url.query.get("host")), str(url.query.get("port") or url.port or 5432)


def _takes_rows(url: URL) -> bool:
    """Another address may be a pooler or another name for ours, or a replica, or an unrelated server."""
    engine: Engine | None = None
    try:
        engine = impatient_engine(Engines(url.render_as_string(False), "An engine's URL").sync().url, 1)
        with engine.connect() as connection:
            return bool(connection.exec_driver_sql(_TAKES_ROWS).scalar())
    except (SQLAlchemyError, ConfigurationError):
        return True  # If that is wrong, the insert raises.
    finally:
        if engine:
            engine.dispose()
