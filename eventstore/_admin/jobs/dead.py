"""Finding, reading, retrying and deleting dead jobs, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from heapq import merge
from itertools import chain
from typing import Literal

import msgspec
from msgspec.structs import asdict, replace

from eventstore._admin.jobs.content import content
from eventstore._admin.jobs.error_text import error_filter
from eventstore._admin.servers import app_if_any, ask_each_server
from eventstore._events.cloud_event import definition_of
from eventstore._jobs.records import Failure
from eventstore._jobs.showing import hides_values, moment, withheld
from eventstore._jobs.worker import known_workers
from eventstore._redis.connection import RedisTrouble
from eventstore._redis.dead_set import DeadRecord, DeadSet
from eventstore._redis.overview import overview


@dataclass(frozen=True)
class Selection:
    """A job must meet every condition that is given."""

    ids: Sequence[str] = ()
    workers: Sequence[str] = ()
    error: str | None = None
    older_than_ms: int | None = None
    newer_than_ms: int | None = None


class DeadJob(msgspec.Struct):
    id: str
    worker: str
    queue: str
    error_class: str
    error_message: str
    attempts: int
    interruptions: int
    enqueued_at: datetime | None
    died_at: datetime


class DeadJobDetail(DeadJob, omit_defaults=True):
    """Has `events`, or `args` and `kwargs`, or for what is neither, `raw`."""

    traceback: str
    events: list[msgspec.Raw] | None = None
    args: msgspec.Raw | None = None
    kwargs: msgspec.Raw | None = None
    raw: str | None = None


class DeadJobs:
    """The selected jobs that were dead when this was made. One that dies later, or again, is left out."""

    def __init__(self, selection: Selection, *, partly: bool = False) -> None:
        """A server that is down raises, unless the others have every id, or it may be read `partly`."""
        self._ids = list(dict.fromkeys(selection.ids))
        self._matches = matcher(selection.workers, selection.error or "")
        self._is_filtered = bool(self._ids or selection.workers or selection.error)
        self._windows: dict[DeadSet, tuple[int, int]] = {}
        answers, self.unreachable = ask_each_server(lambda each: overview(each, with_queues=False).now_ms)
        for _, connection, now in answers:
            after = -1 if selection.newer_than_ms is None else now - selection.newer_than_ms
            self._windows[DeadSet(connection)] = (after, now - (selection.older_than_ms or 0))
        if self.unreachable and (self.missing_ids() if self._ids else not partly):
            raise RedisTrouble(str(self.unreachable))

    def as_of(self, times: Sequence[int] = ()) -> Sequence[int]:
        """Keeps those that had died by `times`, on each shard's clock, or else by now. Returns the times.

        With them, a later request acts on the jobs that this one counted.
        """
        # More may yet die in the present millisecond.
        times = times or [now - 1 for _, now in self._windows.values()]
        pairs = zip(self._windows.items(), times, strict=False)
        self._windows = {dead: (after, time) for (dead, (after, _)), time in pairs}
        return times

    def missing_ids(self) -> list[str]:
        found = {record.id for dead in self._windows for record in dead.find(self._ids)}
        return [id for id in self._ids if id not in found]

    def count(self) -> int:
        if self._is_filtered:
            return sum(len(page) for dead in self._windows for page in self._pages(dead))
        return sum(dead.count(*window) for dead, window in self._windows.items())

    def summaries(self) -> Iterator[DeadJob]:
        hidden_now = hidden_by_worker()
        return (listed(record, hidden_now) for record in self._oldest_first())

    def details(self, *, reveal: bool = False) -> Iterator[DeadJobDetail]:
        """`reveal` gives the error's message even where the event has hidden fields."""
        for record in self._oldest_first():
            body, traceback = record.dead_set.details(record)
            failure = replace(record.failure, traceback=traceback)
            if reveal:
                failure = replace(failure, message=failure.withheld or failure.message)
            elif hides_values(body, record.header.hidden_fields):
                failure = withheld(failure)
            carried = content(record.header, body)
            yield DeadJobDetail(**asdict(_summary(record, failure)), traceback=failure.traceback, **carried)

    def act(self, action: Literal["retry", "delete"]) -> Iterator[int]:
        """Works a page at a time as it is iterated, and yields how many jobs each page had."""
        for dead in self._windows:
            for page in self._pages(dead):
                yield dead.act(action, [record.id for record in page])

    def _oldest_first(self) -> Iterable[DeadRecord]:
        streams = [chain.from_iterable(self._pages(dead)) for dead in self._windows]
        return merge(*streams, key=lambda record: record.died_ms)

    def _pages(self, dead: DeadSet) -> Iterator[list[DeadRecord]]:
        after, until = self._windows[dead]
        named = sorted(dead.find(self._ids), key=lambda record: record.died_ms)
        for page in [named] if self._ids else dead.pages(after, until):
            yield [record for record in page if after < record.died_ms <= until and self._matches(record)]


def matcher(workers: Sequence[str], error: str) -> Callable[[DeadRecord], bool]:
    has_name, hiding = worker_filter(workers), hidden_by_worker() if error else set()
    has_text = lru_cache(1_000)(error_filter(error))  # Jobs mostly die of the same few errors.

    def has_error(record: DeadRecord) -> bool:
        # Only what is shown decides. Finding that out may take a call to Redis, so it comes last.
        may_match = has_text(record.failure) or has_text(withheld(record.failure))
        return may_match and has_text(_shown_failure(record, hiding))

    return lambda record: has_name(record.header.worker) and (not error or has_error(record))


def folded_names(workers: Sequence[str]) -> set[str]:
    """A class of the application's brings every name that it has had."""
    given = {name.strip().casefold() for name in workers}
    names = set(given)
    for cls in known_workers.classes() if given else ():
        if cls.__name__.casefold() in given or cls.worker_name.casefold() in given:
            names.update(name.casefold() for name in (cls.worker_name, *cls.previous_names))
    return names


def worker_filter(workers: Sequence[str]) -> Callable[[str], bool]:
    """By full or class name, in any case."""
    names = folded_names(workers)
    return lambda name: (
        not names or not names.isdisjoint((name.casefold(), name.rpartition(".")[2].casefold()))
    )


def hidden_by_worker() -> set[str]:
    """The names of the workers that subscribe to an event with hidden fields."""
    subscriptions = app.subscriptions if (app := app_if_any()) else ()
    return {
        name
        for each in subscriptions
        if definition_of(each.event_class).hidden_fields
        for name in (each.worker.worker_name, *each.worker.previous_names)
    }


def listed(record: DeadRecord, hidden_now: set[str]) -> DeadJob:
    return _summary(record, _shown_failure(record, hidden_now))


def _shown_failure(record: DeadRecord, hiding: set[str]) -> Failure:
    header, failure = record.header, record.failure
    # The body is read only where this code may hide what the publisher's did not.
    in_doubt = failure.withheld is None and not header.hidden_fields and header.worker in hiding
    body = record.dead_set.details(record)[0] if in_doubt else b""
    return withheld(failure) if hides_values(body, header.hidden_fields) else failure


def _summary(record: DeadRecord, failure: Failure) -> DeadJob:
    header = record.header
    return DeadJob(
        id=record.id,
        worker=header.worker,
        queue=header.queue,
        error_class=failure.type,
        error_message=failure.message,
        attempts=header.failures,
        interruptions=header.interruptions,
        enqueued_at=moment(header.enqueued_ms) if header.enqueued_ms else None,
        died_at=moment(record.died_ms),
    )
