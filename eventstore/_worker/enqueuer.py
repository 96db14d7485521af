"""Queueing a worker's jobs, with the options that `Worker.set` takes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, ParamSpec

from eventstore import _current
from eventstore._event.cloud_event import CloudEvent
from eventstore._storage.records import Body, NewJob
from eventstore._support.durations import Duration, milliseconds
from eventstore._support.lineage import Lineage, current_lineage
from eventstore._telemetry.tracing import traced_jobs
from eventstore.errors import ConfigurationError, InvalidArguments

P = ParamSpec("P")


class Enqueuer(Generic[P]):
    """What `Worker.set` returns. Its methods are the worker's own."""

    def __init__(
        self, worker: Any, session: object = None, using: str | None = None, outbox: bool = True
    ) -> None:
        self._worker = worker
        self._destination = session, using, outbox

    def perform_async(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        return self._enqueue([args], kwargs)[0]

    def perform_in(self, delay: Duration, /, *args: P.args, **kwargs: P.kwargs) -> str:
        if isinstance(delay, timedelta):
            delay = delay.total_seconds()
        # As with `perform_at`, a time that has passed means now.
        passed = isinstance(delay, int | float) and delay < 0
        try:
            delay_ms = milliseconds(
                0 if passed else delay, f"The delay of {self._worker.__name__}.perform_in"
            )
        except ConfigurationError as error:
            raise InvalidArguments(str(error)) from None
        return self._enqueue([args], kwargs, delay_ms=delay_ms)[0]

    def perform_at(self, when: datetime, /, *args: P.args, **kwargs: P.kwargs) -> str:
        if not isinstance(when, datetime) or when.utcoffset() is None:
            raise InvalidArguments(
                f"{self._worker.__name__}.perform_at needs a datetime with a time zone, "
                "as in datetime.now(UTC)."
            )
        due_ms = min(max(int(when.timestamp() * 1000) + 1, 0), 10**14 - 1)
        return self._enqueue([args], kwargs, due_ms=due_ms)[0]

    def bulk_perform_async(self, arguments: Iterable[Sequence[Any]], /) -> list[str]:
        return self._enqueue(arguments, {})

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        jobs: list[NewJob] = []
        with traced_jobs(self._worker, jobs) as trace:
            jobs.append(new_job(self._worker, args, kwargs, trace))
            await _current.store()._asend(jobs, (), *self._destination)
        return jobs[0].id

    def perform_with_capacity(self, /, *args: Any, **kwargs: Any) -> None:
        if not hasattr(self._worker, "_jobs_for_capacity"):
            raise ConfigurationError(
                f"{self._worker.__name__} is no LimitedCapacityWorker. Use perform_async."
            )
        # Not traced: each of these jobs queues the next, which would make one endless trace.
        _current.store()._send(self._worker._jobs_for_capacity(args, kwargs), (), *self._destination)

    def _enqueue(
        self, calls: Iterable[Sequence[Any]], kwargs: dict[str, Any], *, delay_ms: int = 0, due_ms: int = 0
    ) -> list[str]:
        jobs: list[NewJob] = []
        with traced_jobs(self._worker, jobs) as trace:
            for args in calls:
                if not isinstance(args, list | tuple):
                    raise InvalidArguments(
                        f"{self._worker.__name__}.bulk_perform_async takes tuples, as in [(1,), (2,)]."
                    )
                job = new_job(self._worker, args, kwargs, trace)
                job.delay_ms, job.due_ms = delay_ms, due_ms
                jobs.append(job)
            _current.store()._send(jobs, (), *self._destination)
        return [job.id for job in jobs]


def new_job(worker: Any, args: Sequence[Any], kwargs: dict[str, Any], trace: Lineage | None = None) -> NewJob:
    if not worker._is_concrete():
        raise ConfigurationError(f"{worker.__name__} cannot be queued: it defines no {worker._handler_name}.")
    if mismatch := worker._mismatch(args, kwargs):
        raise InvalidArguments(mismatch)
    raw = _encode_in(trace, worker, args, kwargs) if trace else worker._encode(args, kwargs)
    body = Body.pack(raw, f"The job for {worker.__name__}")
    store = _current.store()
    if store._settings.require_organization:
        worker._check_organization(args)
    return NewJob(worker._keyed(store._ticket_for(worker), args, kwargs), body)


def _encode_in(trace: Lineage, worker: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The trace travels as lineage does, unless the job is an event with a trace of its own."""
    has_own = any(isinstance(arg, CloudEvent) and arg.get_extension("traceparent") for arg in args)
    token = current_lineage.set((current_lineage.get() or {}) | ({} if has_own else trace))
    try:
        return worker._encode(args, kwargs)
    finally:
        current_lineage.reset(token)
