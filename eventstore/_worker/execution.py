"""Runs one job: a call, or each event of a group in turn."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Coroutine, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any

import msgspec

from eventstore._broker.delivery import Delivery, Unreadable, release_frames
from eventstore._broker.event_loop import run_coroutine
from eventstore._broker.stacks import coroutines
from eventstore._broker.stuck_jobs import time_limits
from eventstore._broker.unpacking import hold
from eventstore._config.settings import Settings
from eventstore._outbox.backend import PutOff, Scope
from eventstore._policies.health import Health
from eventstore._storage.records import Body, Part
from eventstore._support.durations import seconds
from eventstore._support.lineage import current_lineage
from eventstore._worker import failures
from eventstore._worker.application_worker import ApplicationWorker
from eventstore._worker.attempt import Attempts
from eventstore._worker.job import Job
from eventstore._worker.overtime import TimeLimitExceeded, is_overtime
from eventstore._worker.watchdog import TaskTimeLimit, TimeLimit


class Execution:
    def __init__(
        self,
        cls: type[ApplicationWorker],
        settings: Settings,
        health: Health | None,
        delivery: Delivery,
        scope: Scope | None = None,
    ) -> None:
        self._cls = cls
        self._settings = settings
        self._health = health
        self._scope = scope
        self._delivery = delivery
        self._job = Job(delivery.id, delivery.ticket, delivery.args, delivery.kwargs)
        self._attempts = Attempts(cls, delivery)
        self._worker: ApplicationWorker | None = None
        self._index = 0
        # How many events the parts account for, and the parts. One value, since a shutdown's thread reads it.
        self._recorded: tuple[int, tuple[Part, ...]] = (0, ())
        self._first_error: BaseException | None = None
        self._stopped = False
        self._count = 0 if cls.retired else delivery.size
        self._last = self._count - 1
        self._limit = None if cls.time_limit is None else seconds(cls.time_limit, "time_limit")
        if self._count > 1:
            delivery.unfinished = self._checkpoint

    def run(self) -> None:
        if self._health and self._health.check():
            return self._defer()
        outer_lineage = current_lineage.get()
        while self._index <= self._last and not self._stopped:
            # A lone call has the job's context, which is clean already.
            self._attempt() if self._count == 1 else copy_context().run(self._attempt)
            self._index += 1
        current_lineage.set(outer_lineage)
        return self._end()

    async def arun(self) -> None:
        if self._health and await self._health.acheck():
            return self._defer()
        self._attempts.on_the_loop = True
        outer_lineage = current_lineage.get()
        while self._index <= self._last and not self._stopped:
            # A task has a copy of the context.
            await (self._aattempt() if self._count == 1 else asyncio.create_task(self._aattempt()))
            self._index += 1
        current_lineage.set(outer_lineage)
        return self._end()

    def _attempt(self) -> None:
        try:
            if self._limit is not None:
                self._call_within(self._limit)
            elif (result := self._call()) is not None:
                _wait_for(result)
        except Unreadable as error:
            self._hold(str(error))
        except PutOff as request:
            self._put_off(request.delay_ms)
        except BaseException as error:
            if not self._stopped and (hook := self._fail(error)):
                run_coroutine(hook)
            self._attempts.leave()
        else:
            self._attempts.done()

    async def _aattempt(self) -> None:
        try:
            if self._limit is None:
                await self._attempts.metered(self._call())
            else:
                await self._await_within(self._limit)
        except Unreadable as error:
            self._hold(str(error))
        except PutOff as request:
            self._put_off(request.delay_ms)
        except BaseException as error:
            if not self._stopped and (hook := self._fail(error)):
                await hook
            self._attempts.leave()
        else:
            self._attempts.done()

    def _defer(self) -> None:
        self._delivery.unfinished = None
        self._delivery.outcome = [Part("wait")]

    def _call(self, guard: TimeLimit | None = None) -> Any:
        job, index = self._job, self._index
        if index:
            ticket = job._ticket
            if ticket.failures:
                # Only a job with an ordering key is retried as a group, and its first event is what failed.
                ticket = msgspec.structs.replace(ticket, failures=0)
            job = self._job = Job(job.id, ticket, (), {})
            self._worker = None
        job.args, lineage = self._cls._read(self._delivery, index)
        current_lineage.set(lineage)
        self._attempts.start(job._ticket, index, job.args, lineage)
        worker = self._worker = self._cls()
        worker.job = job
        worker._begin()
        if self._scope is None:
            return self._perform(worker, guard)
        handler = partial(self._perform, worker, guard)
        if self._cls._is_async():
            return self._scope.arun(worker, handler)
        return self._scope.run(worker, lambda: _wait_for(handler()))

    def _perform(self, worker: ApplicationWorker, guard: TimeLimit | None) -> Any:
        result = worker.perform(*self._job.args, **self._job.kwargs)
        if result is None or not inspect.isawaitable(result):
            return result
        coroutines[self._delivery] = result
        return guard.watch(result) if guard else result

    def _put_off(self, delay_ms: int) -> None:
        index = self._index
        rest = self._slice(index) if index else None
        self._record_the_rest(Part("retry", delay_ms, body=rest, starts_afresh=index > 0))
        self._attempts.put_off()

    def _call_within(self, limit: float) -> None:
        time_limits[self._delivery] = limit * self._count
        guard = TimeLimit(limit, self._abandon)
        try:
            with guard:
                _wait_for(self._call(guard))
        except BaseException as error:
            guard.cancel()  # The interrupt may have come just as the context was ending.
            if is_overtime(error):
                raise self._overtime().with_traceback(error.__traceback__) from None
            raise

    async def _await_within(self, limit: float) -> None:
        time_limits[self._delivery] = limit * self._count
        guard = TaskTimeLimit(limit, self._abandon)
        timeout = asyncio.timeout(limit)
        try:
            with guard:
                async with timeout:
                    await self._attempts.metered(self._call(guard))
        except BaseException as error:
            guard.cancel()
            if is_overtime(error):
                raise self._overtime().with_traceback(error.__traceback__) from None
            if isinstance(error, TimeoutError) and timeout.expired():
                raise self._overtime() from error.__cause__
            raise

    def _overtime(self, detail: str = "") -> TimeLimitExceeded:
        return TimeLimitExceeded(
            f"{self._cls.__name__} ran past its time_limit of {self._limit:g} s.{detail}"
        )

    def _fail(self, error: BaseException, *, own_thread: bool = True) -> Coroutine[Any, Any, None] | None:
        """Returns the async hooks that are yet to be awaited."""
        index = self._index
        part = failures.judge(self._cls, self._worker, self._job, error, self._slice(index, index + 1))
        self._set_aside(part, index + 1)
        self._attempts.fail(self._job._ticket, index, error, part, own_thread=own_thread)
        results = {"on_error": failures.report(self._settings, error, self._job)}
        if self._worker and part.state == "dead":
            results["retries_exhausted"] = failures.exhaust(self._worker, error)
        hooks = {name: result for name, result in results.items() if inspect.isawaitable(result)}
        if self._first_error is None:
            self._first_error = error
        elif not hooks:
            release_frames(error)
        return failures.await_hooks(hooks, self._job) if hooks else None

    def _hold(self, reason: str) -> None:
        """Unreadable events in a row stay together, so a group that is wholly unreadable stays one job."""
        start, end = self._index, self._index + 1
        while end <= self._last and self._cls._obstacle(self._delivery, end):
            end += 1
        part = hold(self._job.worker_name, self._job.id, reason)
        body = None if end - start == self._count else self._slice(start, end)
        self._set_aside(msgspec.structs.replace(part, body=body), end)
        self._index = end - 1

    def _set_aside(self, part: Part, end: int) -> None:
        index = self._index
        part = msgspec.structs.replace(part, starts_afresh=index > 0)
        if part.state != "dead" and self._delivery.ticket.ordering_key:
            # The later events stay behind this one.
            self._record_the_rest(msgspec.structs.replace(part, body=self._slice(index)))
        else:
            self._recorded = end, (*self._recorded[1], part)

    def _record_the_rest(self, part: Part) -> None:
        # The first part is the one that keeps the job's id and key.
        self._recorded = self._count, (part, *self._recorded[1])
        self._last = self._index

    def _slice(self, start: int, end: int | None = None) -> Body | None:
        """Some of a group's events as a body. None for a job that is no group, which stays whole."""
        return Body.repack("\n".join(self._delivery.args[start:end]).encode()) if self._count > 1 else None

    def _end(self) -> None:
        coroutines.pop(self._delivery, None)
        time_limits.pop(self._delivery, None)
        self._delivery.unfinished = None
        if not self._stopped:
            self._delivery.outcome = self._recorded[1]
        error, self._first_error = self._first_error, None
        if error is not None:
            try:
                raise error
            finally:
                del error

    def _checkpoint(self) -> Sequence[Part]:
        """At the end of a shutdown's grace: the events that are left stay held, and failures are recorded."""
        # In this order, so that an event which fails between the two reads is found among the parts.
        index = self._index
        accounted_for, parts = self._recorded
        index = max(index, accounted_for)
        if 0 < index < self._count:
            parts = (Part("keep", body=self._slice(index), starts_afresh=True), *parts)
        if not parts:
            return ()
        # The outcome comes first: a job that stopped without one would be acked as done.
        self._delivery.outcome = parts
        self._stopped = True
        return parts

    def _abandon(self, guard: TimeLimit) -> None:
        holder, thread_id = self._delivery.holder, guard.thread_id
        if holder is None or thread_id == threading.main_thread().ident:
            return
        self._stopped = True
        error = self._overtime(f" It could not be interrupted, at:\n{guard.whereabouts()}")
        if hook := self._fail(error, own_thread=False):
            # The shared loop may be the very thing that is stuck.
            asyncio.run(hook) if isinstance(guard, TaskTimeLimit) else run_coroutine(hook)
        if self._index < self._last:
            self._record_the_rest(Part("retry", body=self._slice(self._index + 1), starts_afresh=True))
        self._delivery.outcome = self._recorded[1]
        holder.abandon(self._delivery, thread_id)


def _wait_for(result: object) -> None:
    # A plain decorator around an async handler hides what it is.
    if result is not None and inspect.isawaitable(result):
        run_coroutine(result)
