"""Which partition of a cluster each job belongs to, and storing a publish there, all or nothing."""

import random
import time
from collections.abc import Mapping, Sequence
from typing import cast
from zlib import crc32

from eventstore._config.settings import Settings
from eventstore._jobs.plans import Entry, Plan
from eventstore._jobs.records import Header
from eventstore._jobs.spec import WorkerSpec
from eventstore._redis.connection import Connection, RedisTrouble
from eventstore._redis.enqueue import Terms, in_chunks, write
from eventstore._redis.parcels import Forwarder, Parcel, forget
from eventstore._redis.partition import Partition
from eventstore._redis.shard import Shard, divided

HOME = 0
# A busy publisher stays with one partition for this many events, or this long. That server's caches are then
# warm, and a worker finds several jobs in one fetch.
_RUN_EVENTS, _RUN_SECONDS = 32, 0.01


class ClusterShard(Shard):
    """Its home has the shard's name, and the other partitions have a slash and their numbers after that."""

    def __init__(
        self,
        name: str,
        partitions: Sequence[Connection],
        settings: Settings,
        workers: Mapping[str, WorkerSpec],
    ) -> None:
        super().__init__(name, partitions[HOME], settings)
        self.partitions = cast("Sequence[Partition]", partitions)
        self.forwarder = Forwarder(self.partitions, settings)
        self._names = [name, *(f"{name}/{number}" for number in range(1, len(partitions)))]
        self.connections = dict(zip(self._names, partitions, strict=True))
        self._workers = workers
        self._turns = random.Random().sample(range(len(partitions)), len(partitions))
        self._turn = self._in_this_run = 0
        self._run_ends = 0.0

    def store(self, entries: Sequence[Entry], asked_at: float | None = None) -> None:
        in_chunks(entries, lambda chunk: self._store(chunk, asked_at))

    def by_connection(self, entries: Sequence[Entry]) -> dict[str, list[Entry]]:
        return {self._names[number]: own for number, own in self._as_each_time(entries).items()}

    def place_of(self, header: Header, name: str) -> str:
        pinned = self._pinned(header)
        return self._names[self._by_hash(name) if pinned is None else pinned]

    def home_of_copies(self, connection: str) -> str:
        return f"{connection}/{HOME}" if connection == self.name else connection

    def _pinned(self, header: Header) -> int | None:
        """None for a job that may go anywhere."""
        return HOME if self._stays_home(header) else self._by_key(header)

    def _stays_home(self, header: Header) -> bool:
        spec = self._workers.get(header.worker)
        return bool(header.batch or header.public_types or (spec and spec.needs_one_home))

    def _by_key(self, header: Header) -> int | None:
        if header.spot:
            return header.spot % len(self.partitions)
        key = header.ordering_key or header.limit_key or header.deduplication_key
        return self._by_hash(key) if key else None

    def _by_hash(self, text: str) -> int:
        return crc32(text.encode(errors="surrogatepass")) % len(self.partitions)

    def _company_of(self, entries: Sequence[Entry]) -> int | None:
        """Jobs that may go anywhere join one that has a key, which spares a call and spreads as well."""
        headers = (job.header for entry in entries for job in entry.jobs)
        keyed = (self._by_key(header) for header in headers if not self._stays_home(header))
        return next((number for number in keyed if number is not None), None)

    def _as_each_time(self, entries: Sequence[Entry]) -> dict[int, list[Entry]]:
        free = {id(entry): self._lasting_place(entry) for entry in entries}
        return _ordered_first(
            divided(entries, lambda entry, header: self._pinned_or(free[id(entry)], header))
        )

    def _lasting_place(self, entry: Entry) -> int:
        if (company := self._company_of([entry])) is not None:
            return company
        # A transaction's rows are numbered, and go together by the hundred.
        return self._by_hash(entry.receipt[:-2] or _received(entry))

    def _store(self, entries: Sequence[Entry], asked_at: float | None) -> None:
        if entries[0].receipt or _received(entries[0]):
            # Its sender keeps it, and sends it again until every partition has a receipt.
            for number, own in self._as_each_time(entries).items():
                write(self.partitions[number], own, self._settings, asked_at)
        elif (pins := {self._pinned(job.header) for entry in entries for job in entry.jobs}) <= {None}:
            self._store_anywhere(entries, asked_at)
        else:
            free = self._company_of(entries)
            if free is None:
                free = self._take_turn(len(entries)) if None in pins else HOME
            parts = divided(entries, lambda _, header: self._pinned_or(free, header))
            self._store_whole(_ordered_first(parts), asked_at)

    def _pinned_or(self, free: int, header: Header | None) -> int:
        number = self._pinned(header) if header else None
        return free if number is None else number

    def _take_turn(self, events: int) -> int:
        """Threads may race here, which only makes a run longer or shorter."""
        if (now := time.monotonic()) > self._run_ends or self._in_this_run >= _RUN_EVENTS:
            self._turn, self._in_this_run, self._run_ends = self._turn + 1, 0, now + _RUN_SECONDS
        self._in_this_run += events
        for _ in self._turns:  # If all are in trouble, this comes round to where it began.
            if not self.partitions[number := self._in_turn].is_best_avoided:
                return number
            self._turn += 1
        return self._in_turn

    @property
    def _in_turn(self) -> int:
        return self._turns[self._turn % len(self._turns)]

    def _store_anywhere(self, entries: Sequence[Entry], asked_at: float | None) -> None:
        first = self.partitions[self._take_turn(len(entries))]
        try:
            write(first, entries, self._settings, asked_at)
        except RedisTrouble as trouble:
            others = (self.partitions[number] for number in self._turns)
            elsewhere = [each for each in others if not each.fails_with(first)]
            if trouble.maybe_applied or not elsewhere:
                raise
            second = min(elsewhere, key=lambda each: each.is_best_avoided)
            write(second, entries, self._settings, asked_at)

    def _store_whole(self, parts: dict[int, list[Entry]], asked_at: float | None) -> None:
        """A late parcel could be overtaken, so where order matters, this returns only once it has arrived."""
        in_order = [number for number, own in parts.items() if _order_matters(own)]
        for partition in (self.partitions[number] for number in in_order[1:]):
            if partition.is_best_avoided:
                forget(partition, ())  # If it still fails, nothing need be stored.
        first = (
            in_order[0] if in_order else min(parts, key=lambda each: self.partitions[each].is_best_avoided)
        )
        origin, own = self.partitions[first], parts.pop(first)
        if not parts:
            write(origin, own, self._settings, asked_at)
            return
        parcels = [Parcel.of(number, entries, self._settings) for number, entries in parts.items()]
        terms = Terms(parcels=[parcel.id for parcel in parcels])
        write(origin, own, self._settings, asked_at, terms, [parcel.packed() for parcel in parcels])
        at_once = [
            parcel
            for parcel in parcels
            if parcel.partition in in_order or not self.partitions[parcel.partition].is_best_avoided
        ]
        jobs = [job for entries in parts.values() for entry in entries for job in entry.jobs]
        for number, trouble in self.forwarder.forward(origin, at_once, jobs).items():
            if number in in_order:
                raise RedisTrouble(
                    f"{trouble} Its jobs wait in another partition, and later ones may overtake them.",
                    maybe_applied=True,
                )


def _received(entry: Entry) -> str:
    return entry.publication.received if entry.publication else ""


def _order_matters(entries: Sequence[Entry]) -> bool:
    headers = (job.header for job in Plan(entries).jobs)
    return any(each.ordering_key or each.deduplication_key or each.public_types for each in headers)


def _ordered_first(parts: dict[int, list[Entry]]) -> dict[int, list[Entry]]:
    """A job may start before the next partition is written, and what it publishes could get there first."""

    def can_wait(part: tuple[int, list[Entry]]) -> tuple[bool, bool]:
        return not any(job.header.spot for job in Plan(part[1]).jobs), not _order_matters(part[1])

    return dict(sorted(parts.items(), key=can_wait)) if len(parts) > 1 else parts
