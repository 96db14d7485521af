"""What the `event_store` fixture gives a test."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

from eventstore._event.cloud_event import CloudEvent
from eventstore._event_store import current_store
from eventstore._policies.schedule import Schedule
from eventstore._storage.records import NewJob
from eventstore._support.durations import Duration, milliseconds
from eventstore._worker.cron import cron_job
from eventstore.testing._backlog import Backlog
from eventstore.testing._drain import Drain
from eventstore.testing._harness import listening, settle_transactions
from eventstore.testing._queued_job import QueuedJob

__tracebackhide__ = True

# Cron reckons from Monday 1 January 2024, 00:00 UTC, so that no test depends on when it is run.
_CALENDAR_START_MS = 1_704_067_200_000


class IsolatedStore:
    """While entered, keeps the process's events and jobs in memory, and runs them only when asked."""

    def __init__(self) -> None:
        self._events: list[CloudEvent[Any]] = []
        self._open_backlog: Backlog | None = None
        self._stack = ExitStack()
        self._calendar_ms = _CALENDAR_START_MS

    def __enter__(self) -> Self:
        if self._open_backlog:
            raise RuntimeError("This IsolatedStore is already entered.")
        self._events, self._open_backlog = [], Backlog()
        self._calendar_ms = _CALENDAR_START_MS
        self._stack.callback(self._open_backlog.close)
        self._stack.enter_context(listening(self._accept))
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()
        self._open_backlog = None

    @property
    def published(self) -> list[CloudEvent[Any]]:
        """Every event so far, in order, whether or not anything subscribes to it."""
        self._backlog()
        return [event._copy() for event in self._events]

    @property
    def jobs(self) -> list[QueuedJob]:
        """The jobs that are yet to run, soonest first."""
        return self._backlog().read(dead=False)

    @property
    def dead(self) -> list[QueuedJob]:
        return self._backlog().read(dead=True)

    def drain(self, *, seed: int | None = None, raise_errors: bool = True, max_jobs: int = 1_000) -> None:
        """Runs jobs, and those that they queue, until none is due.

        A handler's error is recorded as a retry or a death, and then raised, unless it is a `RetryError`.
        With `seed`, jobs run twice and out of order. `max_jobs` bounds the jobs that handlers add.
        """
        if type(max_jobs) is not int or max_jobs < 0:
            raise ValueError(f"max_jobs is {max_jobs!r}. Give a whole number.")
        Drain(self._backlog(), seed=seed, raise_errors=raise_errors, max_jobs=max_jobs).run()

    def advance(self, duration: Duration) -> None:
        """Moves the store's clock, which otherwise stands still. `drain` then runs what fell due."""
        step = milliseconds(duration, "The duration to advance")
        self._backlog().advance(step)
        before, self._calendar_ms = self._calendar_ms, self._calendar_ms + step
        for workers in current_store()._cron_workers().values():
            for worker in workers:
                if (tick := Schedule(worker).tick_after(before)) is not None and tick <= self._calendar_ms:
                    current_store()._send([cron_job(worker)], outbox=False)

    def _accept(self, jobs: Sequence[NewJob], events: Sequence[CloudEvent[Any]]) -> None:
        if jobs:
            self._backlog().add(jobs)
        self._events += events

    def _backlog(self) -> Backlog:
        if self._open_backlog is None:
            raise RuntimeError(
                "An IsolatedStore captures only while entered: use `with IsolatedStore() as store:`."
            )
        settle_transactions()
        return self._open_backlog
