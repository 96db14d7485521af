"""The jobs that a process has fetched and not finished, and how many more it has room for."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from operator import attrgetter
from queue import Empty, SimpleQueue

from eventstore._jobs.delivery import Delivery

# Beyond its free threads, a process fetches only what it got through in about this long. Quick jobs
# come in large batches, and a slow job never waits here while another process is idle.
_LOOK_AHEAD = 0.02
_MAX_AHEAD = 384

# After a pause this long (SIGSTOP, a suspended host), the lease may have passed to another process.
_TOO_OLD_TO_START = 5.0

_is_async = attrgetter("is_async")


class WorkQueue:
    """Dicts stand in for ordered sets; `pop` decides each race between threads."""

    def __init__(self, threads: int, max_tasks: int, max_jobs: int | None = None) -> None:
        self.start_tasks: Callable[[list[Delivery]], None] = lambda deliveries: None
        self.room_listeners: list[threading.Event] = []
        self.started = 0
        self.threads = threads
        self.max_tasks = max_tasks
        self.max_jobs = max_jobs
        self.on_threads: dict[int, Delivery] = {}  # By thread id, until the thread is free again.
        self._items: SimpleQueue[Delivery | None] = SimpleQueue()
        self._waiting: dict[Delivery, bool] = {}
        self._slots: dict[Delivery, bool] = {}  # Waiting, or running on a thread.
        self._tasks: dict[Delivery, bool] = {}  # Running on the event loop.
        self._aside: dict[Delivery, bool] = {}  # Stuck: still running, but taking up no room.
        self.alone: Delivery | None = None  # The suspect that has the process to itself.
        self.asking_for_suspect = threading.Lock()
        self._closed = False
        self._admitting = threading.Lock()
        self._turnover = 0.0
        self._turnover_at = time.monotonic()
        self._ahead = 0
        self._refill_at = threads

    @property
    def unfinished_tasks(self) -> int:
        return len(self._slots) + len(self._tasks) + len(self._aside)

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def running(self) -> int:
        return self.unfinished_tasks - len(self._waiting)

    def unfinished(self) -> list[Delivery]:
        return [*(self._slots | self._tasks | self._aside)]

    def full_lanes(self) -> list[list[Delivery]]:
        """The jobs that take up every thread, and those that take up every task."""
        on_threads = [job for job in self.on_threads.copy().values() if job in self._slots]
        lanes = ((on_threads, self.threads), (list(self._tasks.copy()), self.max_tasks))
        return [jobs for jobs, size in lanes if len(jobs) >= size and not self.alone]

    def set_aside(self, delivery: Delivery) -> bool:
        """Gives a running job's room to another. False if it has finished."""
        self._aside[delivery] = True
        if self._vacate(self._tasks if delivery.is_async else self._slots, delivery):
            return True
        self._aside.pop(delivery, None)
        return False

    def room(self) -> int:
        if self._closed or self.alone:
            return 0
        now = time.monotonic()
        self._turnover *= math.exp((self._turnover_at - now) / _LOOK_AHEAD)
        self._turnover_at = now
        ahead = self._ahead = min(max(int(self._turnover) - self.threads, 0), _MAX_AHEAD)
        if len(self._slots) > self._refill_at:
            return 0
        # In the order that an async job moves, so that none is missed on its way.
        tasks = sum(map(_is_async, self._slots.copy())) + len(self._tasks)
        room = min(self.threads + ahead - len(self._slots), self.max_tasks - tasks)
        if (max_jobs := self.max_jobs) is not None:
            room = min(room, max_jobs - self.started - len(self._waiting))
        return max(room, 0)

    def admit(self, deliveries: Sequence[Delivery]) -> list[Delivery]:
        """Returns those that cannot run here now."""
        refused, tasks = [], []
        with self._admitting:
            self._refill_at = self.threads + self._ahead - max(self._ahead * 2 // 3, 1)
            for delivery in deliveries:
                if self._closed or self.alone or (delivery.header.suspect and self.unfinished_tasks):
                    refused.append(delivery)
                    continue
                if (delivery.is_async or self.max_jobs is not None) and self._is_one_too_many(delivery):
                    refused.append(delivery)
                    continue
                if delivery.header.suspect:
                    self.alone = delivery
                self._slots[delivery] = self._waiting[delivery] = True
                if delivery.is_async:
                    tasks.append(delivery)
                else:
                    self._items.put(delivery)
        if tasks:
            self.start_tasks(tasks)
        return refused

    def claim(self, delivery: Delivery) -> bool:
        """False if the job is to be handed back instead of run."""
        delivery.started_at = time.monotonic()
        if delivery.started_at - delivery.fetched_at > _TOO_OLD_TO_START:
            return False
        if not self._waiting.pop(delivery, False):
            return False
        self.started += 1
        if delivery.is_async:
            self._tasks[delivery] = True
            self._vacate(self._slots, delivery)
        return True

    def withdraw(self, delivery: Delivery) -> bool:
        """False if the job has already started."""
        if not self._waiting.pop(delivery, False):
            return False
        self._turnover = -1
        self.end_isolation(delivery)
        return self.finish(delivery)

    def finish(self, delivery: Delivery) -> bool:
        """False if it was already finished."""
        vacated = self._vacate(self._tasks if delivery in self._tasks else self._slots, delivery)
        return self._aside.pop(delivery, vacated)

    def end_isolation(self, delivery: Delivery | None) -> None:
        """It does not end by itself when the suspect finishes."""
        if delivery and delivery is self.alone:
            self.alone = None
            for listener in self.room_listeners:
                listener.set()

    def close(self) -> None:
        with self._admitting:
            self._closed = True
            # SimpleQueue.get can outstay its timeout for good, if the time runs out as it wakes to no item.
            self._items.put(None)

    def _is_one_too_many(self, delivery: Delivery) -> bool:
        """Fetches from several shards or partitions may each have asked for all the room."""
        if (max_jobs := self.max_jobs) is not None and self.started + len(self._waiting) >= max_jobs:
            return True
        if not delivery.is_async or len(self._tasks) + len(self._slots) < self.max_tasks:
            return False
        return (
            len({job for job in self._slots.copy() if job.is_async}.union(self._tasks.copy()))
            >= self.max_tasks
        )

    def _vacate(self, place: dict[Delivery, bool], delivery: Delivery) -> bool:
        if not place.pop(delivery, False):
            return False
        if place is self._slots:
            self._turnover += 1
        if len(self._slots) <= self._refill_at:
            for listener in self.room_listeners:
                if not listener.is_set():
                    listener.set()
        return True

    def take(self, timeout: float) -> Delivery:
        while True:
            delivery = self._items.get(timeout=timeout)
            if delivery is None:
                self._items.put(None)  # For the next thread.
                time.sleep(min(timeout, 0.02))
                raise Empty
            if self.claim(delivery):
                self.on_threads[threading.get_ident()] = delivery
                return delivery

    def task_done(self) -> None:
        self.on_threads.pop(threading.get_ident(), None)
