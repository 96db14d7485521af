"""Notices jobs that do not end, keeps them from holding up the others, and describes them for `doctor`."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

from eventstore._jobs.delivery import Delivery
from eventstore._redis.limiter_rules import LimiterRules
from eventstore._redis.overview import StuckJob
from eventstore._redis.stacks import holds_the_loop, stack_of
from eventstore._redis.work_queue import WorkQueue

logger = logging.getLogger("eventstore.worker")

# A job that holds up no other may well be just a long one, so it gets this many times as long.
_PATIENCE_WITH_ROOM = 10
# A worker that has filled the process this many times with stuck jobs gets no more threads or tasks.
_MOST_FILLS = 2
_MOST_DESCRIBED = 100


class StuckJobs:
    def __init__(
        self,
        work: WorkQueue,
        rules: LimiterRules,
        replace_thread: Callable[[int], None],
        stuck_after: float,
    ) -> None:
        # The same object until other jobs are stuck.
        self.described: Sequence[StuckJob] = ()
        self._work = work
        self._rules = rules
        self._replace_thread = replace_thread
        self._stuck_after = stuck_after
        self._stuck: set[Delivery] = set()
        self._on_the_loop_since: dict[Delivery, float] = {}

    def keep_watching(self, finished: threading.Event) -> None:
        while not finished.wait(min(self._stuck_after / 4, 1)):
            try:
                self._look()
            except Exception:
                logger.exception("Looking for stuck jobs failed, and will be tried again.")

    def _look(self) -> None:
        threads = {delivery: thread_id for thread_id, delivery in self._work.on_threads.copy().items()}
        running = {*threads, *(job for job in self._work.unfinished() if job.is_async and job.started_at)}
        stuck = self._stuck & running
        stuck |= {job for job in running if self._overdue(job) > self._stuck_after * _PATIENCE_WITH_ROOM}
        stuck |= self._blocking_the_loop(running)
        for jobs in self._work.full_lanes():
            if all(job in running and self._overdue(job) > self._stuck_after for job in jobs):
                logger.warning(
                    "No job can start, because %d have not ended for %g s. Making room for others. "
                    "`eventstore doctor` shows where they are stuck.",
                    len(jobs),
                    self._stuck_after,
                )
                stuck.update(jobs)
                self._shut_limiters(stuck)
                for job in jobs:
                    if self._work.set_aside(job) and job in threads:
                        self._replace_thread(threads[job])
        if stuck != self._stuck:
            self._stuck = stuck
            self._shut_limiters(stuck)
            oldest = sorted(stuck, key=lambda job: job.started_at)[:_MOST_DESCRIBED]
            self.described = [_describe(job, threads.get(job)) for job in oldest]

    def _blocking_the_loop(self, running: set[Delivery]) -> set[Delivery]:
        now, earlier = time.monotonic(), self._on_the_loop_since
        self._on_the_loop_since = {job: earlier.get(job, now) for job in running if holds_the_loop(job)}
        return {job for job, since in self._on_the_loop_since.items() if now - since > self._stuck_after}

    def _overdue(self, job: Delivery) -> float:
        """Seconds for which it has run, beyond any that its time limit allows."""
        return time.monotonic() - job.started_at - job.allowed_seconds

    def _shut_limiters(self, stuck: set[Delivery]) -> None:
        """Otherwise one worker's backlog would add threads without end, and stay ahead of all other jobs."""
        counts = Counter((job.header.worker, job.is_async) for job in stuck)
        self._rules.shut(
            {
                worker
                for (worker, is_async), count in counts.items()
                if count >= _MOST_FILLS * (self._work.max_tasks if is_async else self._work.threads)
            }
        )


def _describe(job: Delivery, thread_id: int | None) -> StuckJob:
    started = time.time() - (time.monotonic() - job.started_at)
    return StuckJob(job.id, job.header.worker, int(started * 1000), stack_of(job, thread_id))
