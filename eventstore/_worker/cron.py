"""Cron: every worker process watches the clock, and Redis lets one of them queue each tick."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import dramatiq
import msgspec

from eventstore import _current
from eventstore._broker.delivery import Call
from eventstore._broker.redis_broker import RedisBroker
from eventstore._policies import keys
from eventstore._storage.enqueue import enqueue
from eventstore._storage.ids import assign_ids, new_id_stem
from eventstore._storage.link import Link
from eventstore._storage.records import Body, NewJob
from eventstore._support import json
from eventstore._worker.application_worker import ApplicationWorker
from eventstore.errors import EventStoreError

logger = logging.getLogger("eventstore.worker")

# Redis's clock decides, so it is read again at least this often.
_LONGEST_WAIT = 1.0
_AS_LONG_AS_THE_JOB_MS = 10**12


class CronjobWorker(ApplicationWorker):
    """Runs at the times in `cron`. It is not retried, since its next tick comes anyway."""

    queue_namespace: ClassVar[str | None] = "cronjob"
    retries: ClassVar[int] = 0

    _is_cronjob: ClassVar[bool] = True


def cron_job(worker: type[ApplicationWorker], tick_ms: int = 0) -> NewJob:
    ticket = worker._keyed(_current.store()._ticket_for(worker), (), {})
    if not (worker.cron_overlap or worker.deduplicate == "until_executed"):
        # A tick is a newer request for the same work: it waits for a run, and replaces a tick that waits.
        ticket = msgspec.structs.replace(
            ticket,
            deduplication_key=ticket.deduplication_key or keys.digest(worker, "cron", "tick"),
            arguments_digest=new_id_stem(),
            locks_until_executed=True,
            lock_ms=_AS_LONG_AS_THE_JOB_MS,
        )
    return NewJob(msgspec.structs.replace(ticket, cron_tick_ms=tick_ms), Body(json.encode(Call([], {}))))


def fire_due_ticks(link: Link, workers: Sequence[type[ApplicationWorker]]) -> float:
    """Queues one job for each worker that has a tick since its last. Returns the seconds until the next."""
    from eventstore._policies.schedule import Schedule

    schedules = {worker: Schedule(worker) for worker in workers}
    watched = (part for worker, schedule in schedules.items() for part in (worker.worker_name, str(schedule)))
    now, *marks = link.run("cron_marks", *watched)
    jobs, wait = [], float("inf")
    for (worker, schedule), mark in zip(schedules.items(), marks, strict=True):
        tick = schedule.tick_after(mark)
        if tick is not None and tick <= now:
            try:
                jobs.append(cron_job(worker, tick))
            except Exception:
                logger.exception(
                    "The keys of %s cannot be worked out, so its tick waits.", worker.worker_name
                )
            tick = schedule.tick_after(now)
        if tick is not None:
            wait = min(wait, (tick - now) / 1000)
    if jobs:
        assign_ids(jobs)
        enqueue(link, jobs)
    return wait


class Cron(dramatiq.Middleware):
    """Middleware, so that it runs under the `dramatiq` command too."""

    def __init__(
        self, workers_by_shard: Callable[[], Mapping[str, Sequence[type[ApplicationWorker]]]]
    ) -> None:
        self._workers_by_shard = workers_by_shard
        self._stopping = threading.Event()

    def after_worker_boot(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        assert isinstance(broker, RedisBroker)
        self._stopping = threading.Event()
        for shard, workers in self._workers_by_shard().items():
            arguments = (broker._links[shard], workers, self._stopping)
            threading.Thread(target=_keep_firing, args=arguments, name="eventstore-cron", daemon=True).start()

    def before_worker_shutdown(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        self._stopping.set()


def _keep_firing(link: Link, workers: Sequence[type[ApplicationWorker]], stopping: threading.Event) -> None:
    wait, failing = 0.0, False
    while not stopping.wait(wait):
        try:
            wait, failing = min(fire_due_ticks(link, workers), _LONGEST_WAIT), False
        except EventStoreError as trouble:
            if not failing:
                logger.error("Cron is waiting for Redis. %s", trouble)
            wait, failing = _LONGEST_WAIT, True
