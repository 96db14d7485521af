"""`data_consistency` on PostgreSQL, for any database library: may this job read from the replica?"""

import logging
import time
from collections.abc import Callable
from typing import Any

import msgspec

from eventstore._execution.chain import Call, SnoozeRequest

logger = logging.getLogger("eventstore.database")

Ask = Callable[[str], Any]
"""Runs a query that takes no parameters, and returns its one value."""

DELAY_MS = 2_000
TIMEOUT_SECONDS = 2
LIBPQ_TIMEOUTS = {"connect_timeout": TIMEOUT_SECONDS, "tcp_user_timeout": 2 * TIMEOUT_SECONDS * 1000}
_REST_SECONDS = 5.0

# The insert position, since with synchronous_commit off a commit is not yet written when it returns.
_WRITTEN = "SELECT (pg_current_wal_insert_lsn() - '0/0')::text"
# A promoted replica keeps its last position, but no longer follows the primary.
_REPLAYED = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() - '0/0' END"


class Outage:
    """Leaves a server alone for a moment after it has failed, so that not every job waits for a timeout."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._until = 0.0

    def is_on(self) -> bool:
        return time.monotonic() < self._until

    def note(self, error: Exception) -> None:
        self._until = time.monotonic() + _REST_SECONDS
        # A driver's message may quote the URL.
        logger.warning(
            "The %s gave no position (%s), so jobs read from the primary.", self._server, type(error).__name__
        )


def write_position(primary: Ask) -> str:
    """It covers every commit that has returned."""
    return str(primary(_WRITTEN))


def needs_a_fresh_position(call: Call) -> bool:
    """Whether the job must see writes that are later than the position in its header.

    Those are the writes behind a duplicate that was dropped for it, and those of its own earlier attempts.
    A cron job has no publisher.
    """
    header = call.header
    return bool(header.deduplication_key or header.cron_tick_ms or header.failures or header.interruptions)


def stay_on_the_primary(call: Call) -> None:
    """The group's later events inherit the header, and must see what this one wrote."""
    call.header = msgspec.structs.replace(call.header, write_position=None)


def has_replayed(replica: Ask, position: str) -> bool:
    """Ask on the connection that the job will use, since one URL may lead to several replicas."""
    replayed = replica(_REPLAYED)
    return replayed is not None and replayed >= int(position)


def wait_once(call: Call) -> None:
    """For a job whose replica is behind. Raises `SnoozeRequest`, unless the job is to use the primary now."""
    has_waited = call.header.ready_ms
    # A fresh position would be as new again after the wait.
    if call.spec.cls.data_consistency == "delayed" and not has_waited and not needs_a_fresh_position(call):
        raise SnoozeRequest(DELAY_MS)
