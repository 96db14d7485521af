"""Engines with short timeouts and pools of their own, for questions that are better unanswered than late."""

import os
from functools import cache

from sqlalchemy import URL, Engine, create_engine
from sqlalchemy.ext.asyncio import create_async_engine

from eventstore._sql.consistency import LIBPQ_TIMEOUTS, TIMEOUT_SECONDS

# An execution option. No publish joins the transactions of an engine that has it.
ONLY_READS = "eventstore_only_reads"


def impatient_engine(url: URL, connections: int, *, is_async: bool = False) -> Engine:
    """For a PostgreSQL URL that names its driver. An async one is for use inside `run_sync`."""
    return _engine(url, connections, is_async, os.getpid())


@cache
def _engine(url: URL, connections: int, is_async: bool, pid: int) -> Engine:
    timeouts = LIBPQ_TIMEOUTS if url.get_driver_name().startswith("psycopg") else {"timeout": TIMEOUT_SECONDS}
    options = {
        "pool_size": connections,
        "max_overflow": 0,
        "pool_timeout": TIMEOUT_SECONDS,
        "pool_pre_ping": True,
        "pool_use_lifo": True,
        "hide_parameters": True,
        "execution_options": {ONLY_READS: True},
        "connect_args": {name: value for name, value in timeouts.items() if name not in url.query},
    }
    return create_async_engine(url, **options).sync_engine if is_async else create_engine(url, **options)
