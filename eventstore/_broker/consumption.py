"""Everything that a Dramatiq Worker gains when it runs on our broker, under any command."""

from __future__ import annotations

import logging
import os
import random
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

import dramatiq
import msgspec

from eventstore._broker.async_lane import AsyncLane
from eventstore._broker.delivery import Delivery
from eventstore._broker.gate_rules import GateRules
from eventstore._broker.held_jobs import HeldJobs
from eventstore._broker.housekeeper import Housekeeper
from eventstore._broker.intake import Intake, Role
from eventstore._broker.stuck_jobs import STUCK_AFTER, StuckJobs
from eventstore._broker.unpacking import unpack
from eventstore._broker.work_queue import WorkQueue
from eventstore._config.settings import Settings
from eventstore._storage.lease import Lease
from eventstore._storage.link import Link
from eventstore._storage.reading import StoredJob
from eventstore._storage.records import Part
from eventstore._telemetry.tally import tallies
from eventstore.errors import EventStoreError

logger = logging.getLogger("eventstore.worker")

_LAST_REPORT_SECONDS = 2.0
_FIRST_LIMITS_SECONDS = 2.0


def new_lease_id() -> str:
    return f"{socket.gethostname()}-{os.urandom(6).hex()}"


@dataclass
class ProcessOptions:
    lease_id: str = field(default_factory=new_lease_id)
    max_tasks: int = 1_000
    max_jobs: int | None = None
    on_stuck_thread: Callable[[], None] = lambda: None
    role: Role = "everything"
    stuck_after: float = STUCK_AFTER


class Consumption:
    def __init__(
        self,
        worker: dramatiq.Worker,
        links: Sequence[Link],
        options: ProcessOptions,
        settings: Settings,
    ) -> None:
        self.work = WorkQueue(worker.worker_threads, options.max_tasks, options.max_jobs)
        self.role = options.role
        self._worker = worker
        self._options = options
        self._actors = worker.broker.actors
        self._ranks: dict[str, tuple[int, int]] = {}
        self._stopping = threading.Event()
        self._joining = threading.Lock()
        self._replacing = threading.Lock()
        self._finished = threading.Event()
        self.rules = GateRules(self._actors)
        self.rules.refresh(patience=_FIRST_LIMITS_SECONDS)
        self.stuck = StuckJobs(self.work, self.rules, self._relieve, options.stuck_after)
        # Every queue is served on every shard, so a worker that moves leaves no job behind.
        self._intakes = [
            Intake(Lease(link, options.lease_id), self, HeldJobs(link, self._actors, settings.hold_for_ms))
            for link in links
        ]
        self._housekeepers = [
            Housekeeper(intake, self.work, settings.max_dead_jobs) for intake in self._intakes
        ]

        lane = AsyncLane(worker.broker, self.work)
        self.work.start_tasks = lane.start_tasks
        worker.work_queue = cast(Any, self.work)
        worker.workers.append(cast(Any, lane))

    @property
    def suspects_waited(self) -> float:
        """Seconds, for the oldest. Below zero if there is none."""
        return time.monotonic() - min(intake.suspects_since for intake in self._intakes)

    def step(self, queue: str, timeout: float) -> None:
        """Dramatiq gives each queue a thread. The first fetches for them all, and the others rest."""
        intake = self._intakes[0]
        if queue not in intake.queues:
            self._join(queue)
        if self._stopping.is_set():
            time.sleep(0.02)
        elif queue == intake.queues[0]:
            intake.step()
        else:
            self._stopping.wait(timeout)

    def stop_fetching(self) -> None:
        if self._stopping.is_set():
            return
        self._stopping.set()
        self.work.close()
        for intake in self._intakes:
            intake.hand_back()
        self._nudge()

    def finish(self) -> bool:
        """Reports every outcome, and says if it could."""
        if self._finished.is_set():
            return True
        self._finished.set()
        self.stop_fetching()
        for housekeeper, intake in zip(self._housekeepers, self._intakes, strict=True):
            housekeeper.stop()
            intake.checkpoint()
        # Those that answer go first, as one that does not may use up the time.
        intakes = sorted(self._intakes, key=lambda intake: not intake.connected)
        deadline = time.monotonic() + _LAST_REPORT_SECONDS
        reported = [self._report_last(intake, deadline) for intake in intakes]
        return all(reported)

    def _report_last(self, intake: Intake, deadline: float) -> bool:
        tally = tallies.pop(intake)
        while True:
            try:
                # Outcomes matter more than counts.
                intake.exchange()
                tally.flush(sample=False)
                intake.close()
                return True
            except EventStoreError as trouble:
                if time.monotonic() > deadline:
                    logger.error("%s The jobs that this process holds will run again elsewhere.", trouble)
                    return False
                time.sleep(0.1)

    def _join(self, queue: str) -> None:
        actors = [actor for actor in list(self._actors.values()) if actor.queue_name == queue]
        with self._joining:
            self._ranks[queue] = (
                min((actor.priority for actor in actors), default=0),
                max((getattr(actor, "_weight", 1) for actor in actors), default=1),
            )
            for intake in self._intakes:
                intake.queues += (queue,)
            if len(self._ranks) == 1:
                self._start_threads()
        self._nudge()

    def _start_threads(self) -> None:
        for housekeeper in self._housekeepers:
            housekeeper.start()
        for intake in self._intakes:
            _start(
                "held",
                intake.held_jobs.keep_looking,
                lambda: self._intakes[0].queues,
                self._stopping,
                self._nudge,
            )
        for intake in self._intakes[1:]:
            _start("shard", self._fetch_from, intake)
        _start("stuck", self.stuck.keep_watching, self._finished)
        _start("gates", self.rules.keep_fresh, self._stopping, self._nudge)

    def _fetch_from(self, intake: Intake) -> None:
        while not self._stopping.is_set():
            try:
                intake.step()
            except Exception:
                logger.exception("Fetching failed, and will be tried again.")
                self._stopping.wait(1)

    def _nudge(self) -> None:
        def nudge(lease: Lease) -> None:
            # The wait ends by itself within a second, so a failure here costs only that.
            with suppress(EventStoreError):
                lease.nudge()

        for intake in self._intakes:
            if intake.blocked:
                _start("nudge", nudge, intake.lease)

    # What the intake asks of its host.

    def unpack(self, job: StoredJob) -> Delivery | Part:
        return unpack(job, self._actors)

    def describe(self) -> Mapping[str, object]:
        worker = self._worker
        queues = worker.consumer_whitelist or worker.broker.get_declared_queues()
        return {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "threads": worker.worker_threads,
            "queues": sorted(queues),
            **({"stuck": msgspec.to_builtins(self.stuck.described)} if self.stuck.described else {}),
        }

    def in_turn(self, queues: Sequence[str]) -> Sequence[str]:
        """A random order, in which a queue comes first in proportion to its weight."""

        def place(queue: str) -> tuple[int, float]:
            priority, weight = self._ranks[queue]
            return priority, random.expovariate(weight)

        return sorted(queues, key=place)

    def replace_thread(self, thread_id: int) -> None:
        self._relieve(thread_id, wait_at_shutdown=False)
        self._options.on_stuck_thread()

    def _relieve(self, thread_id: int, *, wait_at_shutdown: bool = True) -> None:
        """Another thread takes this one's place, and this one ends with its job."""
        with self._replacing:
            threads = self._worker.workers
            for thread in [each for each in threads if isinstance(each, dramatiq.WorkerThread)]:
                if thread.ident == thread_id and thread.running and not self._stopping.is_set():
                    thread.stop()
                    self._worker._add_worker()
                if not thread.is_alive() or (thread.ident == thread_id and not wait_at_shutdown):
                    thread.stop()
                    threads.remove(thread)


def _start(name: str, target: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=target, args=arguments, name=f"eventstore-{name}", daemon=True).start()


class QueueConsumer(dramatiq.Consumer):
    def __init__(self, consumption: Consumption, queue: str, timeout: float) -> None:
        self._consumption = consumption
        self._queue = queue
        self._timeout = timeout

    def __next__(self) -> None:
        # Jobs go straight to the work queue, a batch at a time.
        self._consumption.step(self._queue, self._timeout)

    def ack(self, message: dramatiq.MessageProxy) -> None:
        delivery = cast(Delivery, message)
        if holder := delivery.holder:
            holder.finish(delivery)

    nack = ack
