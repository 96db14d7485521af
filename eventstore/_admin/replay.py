"""Gives events from the log to one subscriber again."""

import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import msgspec

from eventstore._admin.event_types import types_named
from eventstore._admin.log import EventLog, Filter
from eventstore._admin.switches import worker_named
from eventstore._dispatch.fan_out import jobs_for_replay
from eventstore._event.cloud_event import CloudEvent, read_known_event
from eventstore._event_store import current_store
from eventstore._storage.ids import assign_ids, new_id_stem
from eventstore._storage.link import RedisTrouble
from eventstore._support import json
from eventstore.errors import ConfigurationError, InvalidEvent

_BATCHES_A_SECOND = 20
_MOST_AT_ONCE = 200
_MOST_BYTES_IN_MEMORY = 64_000_000


class Counts(msgspec.Struct):
    """`events` is the sum of the others."""

    events: int = 0
    replayed: int = 0
    skipped: int = 0  # By the subscription's condition.
    unreadable: int = 0


class Logged(NamedTuple):
    ms: int
    event: CloudEvent[Any]


class Replay:
    """Works from a copy of the events: the log drops its oldest meanwhile, and gains what a replay causes."""

    def __init__(
        self,
        worker: str,
        wanted: Filter,
        *,
        force: bool = False,
        warn: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._store = current_store()
        self.worker = worker_named(worker)
        self._subscriptions = {
            each.event_class.type: each
            for each in self._store._all_subscriptions()
            if each.worker.worker_name == self.worker
        }
        if not self._subscriptions:
            raise ConfigurationError(f"{self.worker} subscribes to no event, so there is nothing to replay.")
        for name in wanted.types:
            if types_named([name]).isdisjoint(self._subscriptions):
                taken = ", ".join(self._subscriptions)
                raise ConfigurationError(f'{self.worker} does not subscribe to "{name}". It takes {taken}.')
        types = types_named(list(wanted.types or self._subscriptions))
        self.log = EventLog(replace(wanted, types=types), warn)
        if self.log.unreachable:
            raise RedisTrouble(f"{' '.join(self.log.unreachable.values())} Nothing was replayed.")
        self.first_problem: str | None = None
        self.last_sent: Logged | None = None
        self.done = Counts()
        self._forced_by = new_id_stem() if force else None
        self._copy = SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        for record in self.log.records():
            self._copy.write(b"%d\t%b\t%b\n" % (record.entry.ms, json.encode(record.id), record.wire or b""))

    def count(self) -> Counts:
        """What `run` would do. It runs the condition, but reports none of its errors."""
        counts = Counts()
        for _, event in self._events(counts):
            when = self._subscriptions[event.type].when
            try:
                accepted = when is None or bool(when(event))
            except Exception:
                accepted = True  # Its job goes to the dead set, as in a publish.
            counts.replayed += accepted
            counts.skipped += not accepted
        return counts

    def run(
        self,
        per_second: float,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> Iterator[int]:
        """Works as it is iterated, and yields how many jobs each step queued."""
        events, next_at = self._events(self.done), clock()
        size = max(min(int(per_second / _BATCHES_A_SECOND), _MOST_AT_ONCE), 1)
        while batch := list(islice(events, size)):
            jobs = [
                job
                for _, event in batch
                for job in jobs_for_replay(
                    self._store, self._subscriptions[event.type], event, self._forced_by
                )
            ]
            if jobs:
                sleep(max(next_at - clock(), 0))
                # From now, so that time lost to a slow Redis is not made up for in a burst.
                next_at = clock() + len(jobs) / per_second
                assign_ids(jobs)
                self._store._courier.send(jobs)
                self.last_sent = batch[-1]
            self.done.replayed += len(jobs)
            self.done.skipped += len(batch) - len(jobs)
            yield len(jobs)

    def _events(self, counts: Counts) -> Iterator[Logged]:
        self._copy.seek(0)
        for line in self._copy:
            ms, id, wire = line[:-1].split(b"\t", 2)
            counts.events += 1
            try:
                if not wire:
                    raise InvalidEvent("It was too large for the log to keep.")
                yield Logged(int(ms), read_known_event(wire))
            except Exception as error:
                counts.unreadable += 1
                # Any other error is the application's, and may quote the payload.
                why = (
                    error if isinstance(error, InvalidEvent) else f"Reading it raised {type(error).__name__}."
                )
                self.first_problem = self.first_problem or f"{json.decode(id)}: {why}"
