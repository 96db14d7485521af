"""A process's conversation with one Redis: which jobs it holds, and what it has yet to report."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from eventstore._events.shared_event import SharedEvent
from eventstore._jobs.copies import Patience
from eventstore._jobs.delivery import Delivery
from eventstore._jobs.engine import ProcessOptions, Runtime
from eventstore._jobs.outcomes import DONE, Defer, Outcome, Split
from eventstore._jobs.records import EVENTS
from eventstore._redis.as_one import is_news, server_of
from eventstore._redis.held import HeldJobs
from eventstore._redis.lease import MAX_IDS_PER_CALL, Fetched, Lease, LeaseLost, stays_leased
from eventstore._redis.limiter_rules import LimiterRules
from eventstore._redis.loss_check import LossCheck
from eventstore._redis.stuck_jobs import StuckJobs
from eventstore._redis.tally import Tally
from eventstore._redis.work_queue import WorkQueue
from eventstore.errors import EventStoreError

logger = logging.getLogger("eventstore.worker")

# An ack waits this long for a fetch to ride on.
_ACK_DELAY = 0.005
_PROGRESS_DELAY = 0.1
# A fetch carries about this many bytes of results at most.
_RESULT_BYTES = 2_000_000
_NACKS_PER_CALL = 50
# A wait ends by itself this often, in case the process that took a wake-up token died with it.
POLL = 1.0
SUSPECT_POLL = 0.1
# A process that had no job at the end of a wait this long is quiet. It acks at once, and sends each fetch
# along with the wait. In a busier one, either would mostly be a call for nothing.
_QUIET_AFTER = 0.003
# For the thread that takes a quiet process's job, before the next wait is prepared.
_HEAD_START = 0.0002
NEVER = float("inf")


class _Nack(NamedTuple):
    id: str
    holding: Delivery | Outcome
    outcome: Outcome
    still_runs: bool = False


def _stop(delivery: Delivery) -> bool:
    checkpoint = delivery.checkpoint
    return checkpoint is not None and checkpoint()


class Host(Protocol):
    runtime: Runtime
    options: ProcessOptions
    work: WorkQueue
    rules: LimiterRules
    stuck: StuckJobs
    has_one_server: bool

    def describe(self) -> Mapping[str, object]: ...

    def in_turn(self, queues: Sequence[str]) -> Sequence[str]: ...

    def suspects_since(self) -> float: ...


class Fetcher:
    def __init__(
        self,
        lease: Lease,
        host: Host,
        held_jobs: HeldJobs,
        restore_if_lost: Callable[[Patience], None] | None,
        room: threading.Event,
    ) -> None:
        """`room` is set when there may be reason to fetch."""
        self.held_jobs = held_jobs
        self.lease = lease
        self.meter = Tally(lease.connection)
        self.queues: tuple[str, ...] = ()
        self.connected = False
        self.blocked = False
        self.sleeps = False
        self.report_at = NEVER
        self.promote_at = NEVER
        self.deadline_moved = threading.Event()
        self._host = host
        self._work = host.work
        self._room = room
        self._loss_check = LossCheck(restore_if_lost, self._room.set) if restore_if_lost else None
        # A job stays here until Redis confirms its end. An entry below counts only while it does.
        self._leased: dict[str, Delivery | Outcome] = {}
        self._done: list[tuple[str, Delivery]] = []
        self._nacks: list[_Nack] = []
        self._progressed: dict[Delivery, bool] = {}
        self._returning: list[tuple[str, Delivery]] = []
        self._withheld: dict[Delivery, bool] = {}  # Jobs whose threads are stuck.
        # Until its end is reported, a crash by another server's suspect would count against it too.
        self._finished_suspect: Delivery | None = None
        self._rules: Mapping[str, object] = {}
        self._stuck = host.stuck.described
        self._talking = threading.RLock()
        self._closed = False
        self._ran_dry = False
        self._is_quiet = False
        # A process for suspects leaves when there are none, so it assumes some until Redis has answered.
        self.suspects_since = time.monotonic() if host.options.role == "suspects" else NEVER
        self.failures = 0
        self._connections_seen = 0

    def step(self) -> None:
        """One turn of the fetching thread, of at most about a second."""
        self._room.clear()
        if not self.wanted():
            self._room.wait(POLL)
            return
        try:
            if self._ran_dry and self._host.options.role == "suspects":
                self._room.wait(SUSPECT_POLL)
            elif self._ran_dry and self.connected and not self._has_suspect() and self._wait_for_work():
                return
            # Even with no room left: the fetch passes the wake-up token on to another process.
            self._ran_dry = self.exchange()
            self._is_quiet &= self._ran_dry
        except EventStoreError as trouble:
            self.note_trouble(trouble)
            time.sleep(min(0.025 * 2 ** min(self.failures, 5), 0.5))

    def exchange(self) -> bool:
        """Reports what has finished, and takes what there is room for. Returns whether Redis ran dry."""
        with self._talking, self._turn_at_suspects() as may_ask:
            if self._closed:
                return True
            self.report_at = NEVER
            suspect = self._finished_suspect
            # Before the outcomes are gathered, so that a process that calls itself idle reports them all.
            role = self._host.options.role
            want = self.wanted() if may_ask or role != "suspects" else 0
            idle = may_ask and not self._work.unfinished_tasks
            try:
                reconnected = self._connections_seen != self.lease.connection.connections_made
                if not self.connected or reconnected:
                    self._reconcile()
                    if self._loss_check:
                        self.lease.connection.run("doubt")
                        self._loss_check.begin()
                        want = 0
                elif self._lease_is_outdated():
                    self._reconcile()
                self._report_exceptions()
                done, results = self._next_done()
                self._report_progress()  # After they are chosen, so that each has its last.
                ids = self._still_leased(done)
                queues, asked_at = self._host.in_turn(self.queues), time.monotonic()
                fetched = self.lease.fetch(
                    queues,
                    want,
                    idle=idle,
                    only_suspects=role == "suspects",
                    done=ids,
                    timings=[(id, job.microseconds) for id, job in done if job.header.kind == EVENTS],
                    offers=self.held_jobs.offers(want),
                    results=results,
                )
            except BaseException:
                self.connected = False
                self._report_soon()
                raise
            finally:
                self._work.end_isolation(suspect)
            del self._done[: len(done)]
            for id in ids:
                del self._leased[id]
            self.held_jobs.used(fetched.offers_used)
            self._receive(fetched, asked_at)
            if self._has_news:
                self._report_soon()
        if self.failures:
            self.failures = 0
            connection = self.lease.connection
            where = f" at {server_of(connection)}" if connection.partitions else ""
            self._log(logging.WARNING, f"Redis{where} answers again.")
        return len(fetched.jobs) < want and not any(fetched.offers_used.values())

    @contextmanager
    def _turn_at_suspects(self) -> Iterator[bool]:
        """Servers are asked one at a time, since a crash counts against every suspect in the leases."""
        role = self._host.options.role
        if role == "ordinary" or self._host.has_one_server:
            yield role != "ordinary"
            return
        may_have_one = self.connected and (role == "suspects" or self.suspects_since < NEVER)
        if not (may_have_one and self._work.asking_for_suspect.acquire(timeout=SUSPECT_POLL)):
            yield False
            return
        try:
            yield True
        finally:
            self._work.asking_for_suspect.release()

    def close(self) -> None:
        """The last exchange. Any later one would open the lease again.

        While a handler runs, the lease stays, for the supervisor to end once this process has gone, or to
        expire. Otherwise its job could start elsewhere, beside it.
        """
        with self._talking:
            release = not (self._work.unfinished_tasks or self._withheld)
            if self.blocked:
                self._reconcile()  # A fetch may be waiting in Redis.
            self.exchange()
            while self._has_news:
                self.exchange()
            if release:
                self.lease.release("interrupted")
            else:
                self.lease.leave()
            self._closed = True

    @property
    def _has_news(self) -> bool:
        return bool(self._done or self._nacks or self._returning)

    def note_trouble(self, trouble: EventStoreError) -> None:
        self._ran_dry = False
        self._work.end_isolation(self._finished_suspect)  # Other servers' jobs must not wait for this one.
        if isinstance(trouble, LeaseLost):
            self._log(logging.WARNING, str(trouble))
            return
        self.failures += 1
        if self.failures % 100 == 1:
            self._log(logging.ERROR, f"{trouble} Retrying until it works.")

    def _log(self, level: int, text: str) -> None:
        if is_news(self.lease.connection, text):
            logger.log(level, "%s", text)

    def apply(self, delivery: Delivery) -> None:
        # Noted before the slot is freed, so that a shutdown that sees no job running has every outcome.
        if delivery.holder is None:
            return
        delivery.holder, outcome = None, delivery.outcome
        now = time.monotonic()
        if outcome is DONE:
            delivery.microseconds = int((now - delivery.started_at) * 1e6)
            self._done.append((delivery.id, delivery))
        elif isinstance(outcome, Defer):
            self._host.rules.rebuild()
            self._returning.append((delivery.id, delivery))
        else:
            self._nacks.append(_Nack(delivery.id, delivery, outcome))
        self._work.finish(delivery)
        self._withheld.pop(delivery, None)
        at_once = self._holds_up_others(delivery) or (self._is_quiet and not self._work.unfinished_tasks)
        if delivery is self._work.alone:
            self._finished_suspect, at_once = delivery, True
        self._report_by(now if at_once else now + _ACK_DELAY)

    def note_progress(self, delivery: Delivery) -> None:
        self._progressed[delivery] = True
        self._report_by(time.monotonic() + _PROGRESS_DELAY)

    def abandon(self, delivery: Delivery, thread_id: int) -> None:
        self._host.runtime.replace_thread(thread_id, wait_at_shutdown=False)
        self._host.options.on_stuck_thread()
        if delivery.header.batch or self._holds_up_others(delivery) or self._has_slot(delivery):
            # The thread is still at work, so the job keeps its slot, key and batch until it ends or we do.
            self._withheld[delivery] = True
            self._work.finish(delivery)
            self._work.end_isolation(delivery)
        else:
            self.apply(delivery)

    def hand_back(self, older_than: float = 0) -> None:
        """Returns jobs that have waited here for that many seconds without starting."""
        cutoff = time.monotonic() - older_than
        for delivery in self._work.unfinished():
            if delivery.holder is self and delivery.fetched_at <= cutoff and self._work.withdraw(delivery):
                self._returning.append((delivery.id, delivery))
                self._report_soon()

    def checkpoint(self) -> None:
        """Cuts each running group down to its unfinished events, before the process ends."""
        stopped = (each for each in self._work.unfinished() if each.holder is self and _stop(each))
        for delivery in [*self._withheld.copy(), *stopped]:
            if delivery.holder is self:
                delivery.holder = None
                self._nacks.append(_Nack(delivery.id, delivery, delivery.outcome, still_runs=True))

    def wanted(self) -> int:
        if self._loss_check and self._loss_check.is_pending:
            return 0
        return 0 if self._awaits_suspect() and self._work.unfinished_tasks else self._work.room()

    def _has_suspect(self) -> bool:
        return self.suspects_since < NEVER and self._awaits_suspect()

    def _awaits_suspect(self) -> bool:
        # A suspect needs an idle process. One whose jobs are all younger than the suspect's wait is
        # likely to be idle soon, so it stops fetching; one with a long job carries on.
        if self._host.options.role != "everything" or (since := self._host.suspects_since()) == NEVER:
            return False
        return all(job.fetched_at > since for job in self._work.unfinished())

    def _wait_for_work(self) -> bool:
        """Returns whether it has also fetched all that there was."""
        began, self.blocked = time.monotonic(), True
        try:
            # A server knows only of its own jobs, and another's may come to keep the GIL.
            if self._is_quiet and self._host.has_one_server:
                return self._wait_and_fetch(began)
            self.lease.wait(self.queues, POLL)
            self._note_wait(began)
            return False
        finally:
            self.blocked = False

    def _note_wait(self, began: float) -> None:
        self._is_quiet = time.monotonic() - began > _QUIET_AFTER and not self._work.unfinished_tasks

    def _wait_and_fetch(self, began: float) -> bool:
        """Other threads talk to Redis meanwhile, so the jobs are taken on only if nothing has changed."""
        with self._talking:
            epoch, want = self.lease.epoch, self.wanted()
        try:
            fetched, nudged = self.lease.wait_and_fetch(self._host.in_turn(self.queues), want, POLL, epoch)
            with self._talking:
                self._note_wait(began)
                # Opening the lease again has handed back whatever this fetch took.
                if fetched is None or epoch != self.lease.epoch:
                    return False
                reconnected = self._connections_seen != self.lease.connection.connections_made
                has_changed = reconnected or not self.connected or self._lease_is_outdated()
                if has_changed or len(fetched.jobs) > self.wanted():
                    self.lease.hand_back([job[0] for job in fetched.jobs])
                    return False
                # From the wait's end. Older jobs would be handed back, as if they had found no thread.
                self._receive(fetched, min(time.monotonic(), began + POLL))
                if self._has_news:
                    self._report_soon()
        except BaseException:
            self.connected = False
            raise
        if fetched.jobs:
            time.sleep(_HEAD_START)
        return len(fetched.jobs) < want and not nudged

    def _holds_up_others(self, delivery: Delivery) -> bool:
        header = delivery.header
        return bool(header.ordering_key or header.locks_until_executed) or header.worker in self._rules

    def _has_slot(self, delivery: Delivery) -> bool:
        """Only Redis knows of a limit that an operator has set."""
        connection = self.lease.connection
        try:
            return bool(connection.send([(b"HEXISTS", connection.key("slots"), delivery.id)])[0])
        except EventStoreError:
            return True

    def _lease_is_outdated(self) -> bool:
        return self._host.rules.current is not self._rules or self._host.stuck.described is not self._stuck

    def _report_soon(self) -> None:
        self._report_by(time.monotonic() + _ACK_DELAY)

    def _report_by(self, deadline: float) -> None:
        if deadline < self.report_at:
            self.report_at = deadline
            self.deadline_moved.set()

    def _next_done(self) -> tuple[list[tuple[str, Delivery]], list[tuple[str, bytes]]]:
        done, results, size = self._done[:MAX_IDS_PER_CALL], [], 0
        for index, (id, delivery) in enumerate(done):
            if delivery.result:
                results.append((id, delivery.result))
                if (size := size + len(delivery.result)) > _RESULT_BYTES:
                    return done[: index + 1], results
        return done, results

    def _next_nacks(self) -> list[_Nack]:
        """A group that has come apart may have many shares and large bodies, so none comes after it."""
        nacks = self._nacks[:_NACKS_PER_CALL]
        ends = (index + 1 for index, nack in enumerate(nacks) if isinstance(nack.outcome, Split))
        return nacks[: next(ends, None)]

    def _report_progress(self) -> None:
        if self._progressed:
            # Each is removed before it is read, so that a later report is noted again.
            jobs = [job for job in self._progressed.copy() if self._progressed.pop(job)]
            self.lease.store_progress([(job.id, job.progress) for job in jobs if job.progress])

    def _still_leased(self, entries: Sequence[tuple[str, Delivery]]) -> list[str]:
        return [id for id, delivery in entries if self._leased.get(id) is delivery]

    def _reconcile(self) -> None:
        """After any failure, a fetch may have worked unseen, or the lease may have been ended.

        A new connection, even with no failure, may lead to a Redis that has lost its last writes.
        """
        self._connections_seen = self.lease.connection.connections_made
        self._rules, self._stuck = self._host.rules.current, self._host.stuck.described
        in_redis = self.lease.open(self._host.describe(), self._rules)
        for id in self._leased.keys() - in_redis:
            lost = self._leased.pop(id)
            if isinstance(lost, Delivery):
                self._work.withdraw(lost)
        self.lease.hand_back(sorted(in_redis - self._leased.keys()))
        self.meter.learn_clock()
        self.connected = True

    def _report_exceptions(self) -> None:
        while nacks := self._next_nacks():
            self._report_progress()
            if ours := [nack for nack in nacks if self._leased.get(nack.id) is nack.holding]:
                self.lease.nack_all([(nack.id, nack.outcome, nack.still_runs) for nack in ours])
            for nack in ours:
                if not stays_leased(nack.outcome, still_runs=nack.still_runs):
                    self._leased.pop(nack.id, None)
            del self._nacks[: len(nacks)]
        if returning := self._returning[:]:
            ids = self._still_leased(returning)
            self.lease.hand_back(ids)
            for id in ids:
                del self._leased[id]
            del self._returning[: len(returning)]

    def _receive(self, fetched: Fetched, asked_at: float) -> None:
        now = time.monotonic()
        deliveries, open_job, first_with = [], self._host.runtime.open, dict[str, Delivery]()
        for job in fetched.jobs:
            opened = self._leased[job[0]] = open_job(job)
            if not isinstance(opened, Delivery):
                self._nacks.append(_Nack(job[0], opened, opened))
                continue
            # Not from now: the reply may have lain unread while this process was frozen.
            opened.holder, opened.fetched_at = self, asked_at
            deliveries.append(opened)
            payload = opened.header.payload_id
            if payload and opened.size == 1 and opened.header.kind == EVENTS:
                first = first_with.setdefault(payload, opened)
                if first is not opened:
                    opened.shared = first.shared = first.shared or SharedEvent()
        for id in fetched.to_stop:
            if isinstance(cancelled := self._leased.get(id), Delivery):
                cancelled.cancel()
                if self._work.withdraw(cancelled):
                    self._returning.append((id, cancelled))
        if deliveries:
            self._returning += [(refused.id, refused) for refused in self._work.admit(deliveries)]

        self.sleeps = fetched.sleeps and not any(fetched.offers_used.values())
        if self.lease.connection.partitions and not self.sleeps:
            self._room.set()
        had_suspects = self.suspects_since < NEVER
        self.suspects_since = (
            NEVER if fetched.suspect_wait_ms is None else now - fetched.suspect_wait_ms / 1e3
        )
        if had_suspects and fetched.suspect_wait_ms is None:
            self._room.set()
        promote_at = NEVER if fetched.next_due_ms is None else now + fetched.next_due_ms / 1e3
        sooner, self.promote_at = promote_at < self.promote_at - 0.001, promote_at
        if sooner:
            self.deadline_moved.set()
