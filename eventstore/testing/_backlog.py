"""One test's jobs, kept by the broker's own scripts on fakeredis, under a clock that stands still."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from fakeredis import FakeRedisConnection, FakeServer

from eventstore._broker.unpacking import can_start
from eventstore._event_store import current_store
from eventstore._storage.address import Address
from eventstore._storage.enqueue import enqueue
from eventstore._storage.held import tend_held
from eventstore._storage.in_memory import advance_clock
from eventstore._storage.lease import MAX_IDS_PER_CALL, Lease
from eventstore._storage.link import Link
from eventstore._storage.overview import overview
from eventstore._storage.reading import StoredJob, open_records
from eventstore._storage.records import Failure, NewJob, Part
from eventstore._worker.deaths import report_deaths
from eventstore.testing._harness import running_broker
from eventstore.testing._queued_job import QueuedJob, queued_job


class Backlog:
    def __init__(self) -> None:
        self._link = _link_with_stopped_clock()
        self._lease = Lease(self._link, "test")
        self._lease.open({})
        # Ids sort by the machine's clock, which a test may have frozen.
        self.arrivals: dict[str, int] = {}

    def add(self, jobs: Sequence[NewJob]) -> None:
        for job in jobs:
            self.arrivals[job.id] = len(self.arrivals)
        stored = [_with_delay_for_due_time(job) for job in jobs]
        enqueue(self._link, stored)
        for job, as_stored in zip(jobs, stored, strict=True):
            job.id = as_stored.id  # That of the original, if it was a duplicate.

    def advance(self, milliseconds: int) -> None:
        advance_clock(self._link, milliseconds)

    def size(self) -> int:
        return int(self._link.command("HLEN", self._link.key("jobs")))

    def read(self, *, dead: bool) -> list[QueuedJob]:
        key = self._link.key
        flat, buried, errors = self._link.send(
            [("HGETALL", key("jobs")), ("ZRANGE", key("dead"), 0, -1), ("HGETALL", key("errors"))]
        )
        failures = {
            id.decode(): msgspec.json.decode(text, type=Failure)
            for id, text in zip(errors[::2], errors[1::2], strict=True)
        }
        dead_ids, now = {id.decode() for id in buried}, overview(self._link).now_ms
        return [
            queued_job(
                id,
                ticket,
                body,
                delay_ms=0 if dead else max(ticket.ready_ms - now, 0),
                error=f"{failures[id].type}: {failures[id].withheld or failures[id].message}"
                if id in failures
                else None,
                dead=dead,
            )
            for id, ticket, body in sorted(open_records(self._link, flat[::2], flat[1::2]), key=self._turn)
            if ticket and (id in dead_ids) == dead
        ]

    def take_due(self, rules: Mapping[str, object]) -> list[StoredJob]:
        """Each is then to be given to `record` or to `hand_back`."""
        self._lease.open({}, rules)
        # Each fetch promotes a batch of the scheduled jobs that have fallen due.
        while self._lease.fetch((), 0).next_due_ms == 0:
            pass
        queues = [queue.name for queue in overview(self._link).queues]
        taken = self._lease.fetch(queues, MAX_IDS_PER_CALL, idle=True, offers=self._readable_now()).jobs
        # A fetch that only parks jobs takes none, so it is the tokens that say when nothing can run.
        while queues and self._link.command("EXISTS", *(self._link.key(f"wake:{name}") for name in queues)):
            taken += self._lease.fetch(queues, MAX_IDS_PER_CALL, idle=True).jobs
        return sorted(taken, key=self._turn)

    def record(self, job: StoredJob, parts: Sequence[Part]) -> None:
        if parts and parts[0].state == "wait":
            self.hand_back([job])
        elif parts:
            self._lease.settle(job[0], parts)
        else:
            self._lease.fetch((), 0, done=[job[0]])

    def hand_back(self, jobs: Sequence[StoredJob]) -> None:
        self._lease.hand_back([job[0] for job in jobs])

    def close(self) -> None:
        self._link.close()

    def _readable_now(self) -> dict[str, list[str]]:
        """By worker, the held jobs that can run. Those that have been held too long die first."""
        link, offers = self._link, {}
        while (tended := tend_held(link, current_store()._settings.hold_for_ms))[1]:
            pass
        report_deaths(running_broker(), link)
        for worker in tended[0]:
            # Not by pages, which leave out the present millisecond, and here that never ends.
            ids = link.command("ZRANGE", link.key(f"held:{worker}"), 0, -1)
            jobs = open_records(link, ids, link.command("HMGET", link.key("jobs"), *ids))
            offers[worker] = [job[0] for job in jobs if can_start(job, current_store().broker.actors)]
        return offers

    def _turn(self, job: StoredJob) -> tuple[int, int, str]:
        id, ticket, _ = job
        due = max(ticket.ready_ms, ticket.enqueued_ms) if ticket else 0
        return due, self.arrivals.get(id, len(self.arrivals)), id


def _with_delay_for_due_time(job: NewJob) -> NewJob:
    """`perform_at` reckons by the machine's clock, which moves on while ours stands still."""
    if not job.due_ms:
        return job
    # It also rounds up by a millisecond.
    return msgspec.structs.replace(job, delay_ms=max(job.due_ms - 1 - int(time.time() * 1000), 0), due_ms=0)


def _link_with_stopped_clock() -> Link:
    server, reply = FakeServer(), [b"%d" % part for part in divmod(int(time.time() * 1e6), 10**6)]

    class Connection(FakeRedisConnection):
        def _connect(self) -> Any:
            socket: Any = super()._connect()
            socket.time = lambda: reply  # fakeredis finds the TIME command by this name.
            return socket

    address = Address("fakeredis", lambda: Connection(server=server, protocol=2))
    return Link(lambda: address, "eventstore")
