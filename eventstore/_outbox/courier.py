"""Takes jobs to the broker: straight from a publish, or from outbox rows, with a receipt for each."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import msgspec

from eventstore._broker.foreign import ForeignBroker
from eventstore._broker.redis_broker import RedisBroker
from eventstore._config.settings import DEFAULT_SHARD
from eventstore._outbox.backend import Backend
from eventstore._outbox.rows import mark_of
from eventstore._routing.router import Router
from eventstore._storage.records import NewJob, real

# For this many seconds after a server has failed, commits do not wait for it.
_REST = 3.0


class Courier:
    def __init__(
        self, transport: RedisBroker | ForeignBroker, router: Router, backend: Backend, namespace: str
    ) -> None:
        self.mark = mark_of(namespace)
        self.links = transport._links if isinstance(transport, RedisBroker) else {}
        self.replica_readers: set[str] = set()
        self._transport = transport
        self._router = router
        self._backend = backend

    def send(self, jobs: Sequence[NewJob], asked_at: float | None = None) -> None:
        """Raises `PublishError`."""
        if self.replica_readers:
            self._note_write_position(jobs)
        if isinstance(self._transport, RedisBroker):
            self._transport._send(jobs, asked_at)
        else:
            self._transport.send(real(jobs))

    def by_shard(self, jobs: Iterable[NewJob]) -> dict[str, list[NewJob]]:
        shards: dict[str, list[NewJob]] = {}
        for job in jobs:
            shard = self._router.shard_of(job.ticket) if len(self.links) > 1 else DEFAULT_SHARD
            shards.setdefault(shard, []).append(job)
        return shards

    def has_just_failed(self, shard: str) -> bool:
        failed_at, cause = self.links[shard].last_failure
        return bool(cause) and time.monotonic() - failed_at < _REST

    def _note_write_position(self, jobs: Sequence[NewJob]) -> None:
        readers = [job for job in jobs if job.ticket.worker in self.replica_readers]
        if readers and (position := self._backend.write_position()):
            for job in readers:
                job.ticket = msgspec.structs.replace(job.ticket, write_position=position)


def off_the_loop(send: Callable[[], None]) -> asyncio.Future[None]:
    """On a thread, so one set of connections serves every event loop and none is blocked."""
    return asyncio.get_running_loop().run_in_executor(_senders(os.getpid()), send)


@cache
def _senders(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(8, thread_name_prefix="eventstore-publish")
