"""Where a signal's queries go: the application's database, a URL, an engine or a Django alias."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from eventstore._app.app import current_app
from eventstore._sql.consistency import TIMEOUT_SECONDS
from eventstore._sql.database import Execute
from eventstore._sql.dialects import DIALECTS
from eventstore.errors import ConfigurationError

_Opened = AbstractContextManager[Execute | str]
"""Runs queries in one transaction. For a database other than PostgreSQL it gives only the kind."""


def source_of(database: object) -> Callable[[], _Opened]:
    """Opens nothing."""
    if database is None:
        return _of_the_application
    if isinstance(database, str) and re.fullmatch(r"[\w.-]+", database):
        return partial(_of_alias, database)
    from eventstore._sql.sqlalchemy import signals

    return signals.source_of(database)


def _of_the_application() -> _Opened:
    if url := current_app().settings.database_url:
        return source_of(url)()
    if _django_connections() is None:
        raise ConfigurationError("give it database=, or give database_url= to EventStore.configure")
    return _of_alias("default")


@contextmanager
def _of_alias(alias: str) -> Iterator[Execute | str]:
    connections = _django_connections()
    if connections is None or alias not in connections:
        raise ConfigurationError("its database= is neither a URL nor an alias in Django's DATABASES")
    # Not the thread's own, which may be in a transaction, and which nothing would close.
    connection = connections.create_connection(alias)
    if connection.vendor != "postgresql":
        yield connection.vendor
        return
    from eventstore.contrib.django._database import execute_on

    timeouts = DIALECTS["postgresql"].timeouts("psycopg", TIMEOUT_SECONDS, also_when_connected=True)
    options = timeouts | connection.settings_dict["OPTIONS"]
    connection.settings_dict = connection.settings_dict | {"OPTIONS": options, "AUTOCOMMIT": False}
    try:
        yield partial(execute_on, connection)
        connection.rollback()
    finally:
        connection.close()


def _django_connections() -> Any:
    if "django.conf" not in sys.modules or not sys.modules["django.conf"].settings.configured:
        return None
    from django.db import connections

    return connections
