"""`data_consistency`, for any database library: may this job read from the replica?"""

import logging
import time
from collections.abc import Callable
from typing import Any

import msgspec

from eventstore._execution.chain import Call, SnoozeRequest
from eventstore._sql.dialects import Dialect

logger = logging.getLogger("eventstore.database")

Ask = Callable[[str], Any]
"""Runs a query that takes no parameters, and returns its one value."""

DELAY_MS = 2_000
TIMEOUT_SECONDS = 2
_REST_SECONDS = 5.0


class _Outage:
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


class ReplicaChoice:
    def __init__(self, dialect: Dialect, primary: Ask) -> None:
        self._dialect = dialect
        self._primary = primary
        self._primary_outage = _Outage("primary")
        self._replica_outage = _Outage("replica")

    def write_position(self) -> str | None:
        """It covers every commit that has returned."""
        if not self._dialect.write_position or self._primary_outage.is_on():
            return None
        try:
            return str(self._primary(self._dialect.write_position))
        except Exception as error:
            self._primary_outage.note(error)
            return None

    def position_for(self, call: Call) -> str | None:
        """What the replica must have replayed. None means the primary. It blocks only for a fresh one."""
        if call.spec.cls.data_consistency == "always" or self._replica_outage.is_on():
            return None
        return self.write_position() if needs_a_fresh_position(call) else call.header.write_position

    def may_read(self, call: Call, position: str, replica: Ask) -> bool:
        """Ask on the connection that the job will use, since one URL may lead to several replicas.

        Raises `SnoozeRequest` for a job that is to wait for it.
        """
        try:
            replayed = replica(self._dialect.replayed_position)
            if replayed is not None and replayed >= int(position):
                return True
        except SnoozeRequest:
            raise
        except Exception as error:
            self._replica_outage.note(error)
            return False
        has_waited = call.header.ready_ms
        # A fresh position would be as new again after the wait.
        if (
            call.spec.cls.data_consistency == "delayed"
            and not has_waited
            and not needs_a_fresh_position(call)
        ):
            raise SnoozeRequest(DELAY_MS)
        return False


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
