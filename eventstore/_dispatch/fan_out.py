"""From events to jobs: conditions, delays, groups and waves."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import msgspec

from eventstore import _current
from eventstore._broker.event_loop import shared_loop
from eventstore._dispatch.registry import Subscription
from eventstore._event.cloud_event import CloudEvent
from eventstore._storage.records import (
    MAX_RAW_BYTES,
    NO_WORKER,
    Body,
    Failure,
    NewJob,
    Publication,
    Ticket,
    real,
)
from eventstore._support.concealing import concealed
from eventstore._worker import failures
from eventstore._worker.job import Job
from eventstore.errors import ExceedLimitError, InvalidSubscriber

logger = logging.getLogger("eventstore.publish")

_FIRST_WAVE_MS = 1_000

# Positions in the published group.
_Members = tuple[int, ...]


def jobs_for_event(
    store: _current.BoundStore, subscriptions: Sequence[Subscription], event: CloudEvent[Any]
) -> list[NewJob]:
    publication = _publication((event,))
    body = Body.pack(event.to_json(), type(event).__name__, publication)
    jobs = []
    for subscription in subscriptions:
        ticket = store._ticket_for(subscription.worker)
        verdict = _judge(store, subscription, ticket, event) if subscription.looks_at_events else ticket
        if verdict is None:
            publication.skipped.append((ticket.worker, 0))
        elif isinstance(verdict, Failure):
            jobs.append(NewJob(_keyed_if_possible(subscription, ticket, event), body, failure=verdict))
        else:
            jobs.append(NewJob(verdict, body, subscription.delay_ms))
    jobs = jobs or [NewJob(NO_WORKER, body)]
    publication.counted_with = jobs[0].ticket.worker
    return jobs


def jobs_for_group(
    store: _current.BoundStore, subscriptions: Sequence[Subscription], events: Sequence[CloudEvent[Any]]
) -> list[NewJob]:
    bodies = _Bodies(events)
    jobs: dict[_Members, list[NewJob]] = {}
    skipped: dict[int, list[str]] = {}
    for subscription in subscriptions:
        ticket = store._ticket_for(subscription.worker)
        accepted: dict[int, Ticket] = {}
        for index, event in enumerate(events):
            verdict = _judge(store, subscription, ticket, event) if subscription.looks_at_events else ticket
            if verdict is None:
                skipped.setdefault(index, []).append(ticket.worker)
            elif isinstance(verdict, Failure):
                jobs.setdefault((index,), []).append(
                    NewJob(
                        _keyed_if_possible(subscription, ticket, event), bodies.of((index,)), failure=verdict
                    )
                )
            else:
                accepted[index] = verdict
        delays = _delays(store, subscription, list(accepted))
        for run in _runs(subscription, accepted):
            for members in bodies.cut(run, subscription.group_size):
                job = NewJob(accepted[members[0]], bodies.of(members), delays[members[0]])
                jobs.setdefault(members, []).append(job)
    untaken = sorted(set(range(len(events))).difference(*jobs))
    jobs |= {members: [NewJob(NO_WORKER, bodies.of(members))] for members in bodies.cut(untaken, 10)}
    # In the group's order, with the jobs that share a body side by side.
    in_order = sorted(jobs.items(), key=itemgetter(0))
    _count_each_once(in_order, skipped)
    return [job for _, sharing in in_order for job in sharing]


def jobs_for_replay(
    store: _current.BoundStore, subscription: Subscription, event: CloudEvent[Any], forced_by: str | None
) -> list[NewJob]:
    """None if the condition says no. It is not delayed again, and not counted as published."""
    jobs = real(jobs_for_event(store, [subscription], event))
    for job in jobs:
        assert job.body.publication
        job.body.publication.replay, job.body.publication.new = True, 0
        job.ticket, job.delay_ms = msgspec.structs.replace(job.ticket, forced_by=forced_by), 0
    return jobs


def _publication(events: Sequence[CloudEvent[Any]]) -> Publication:
    definition = events[0]._concrete_definition()
    ids, causes = [], []
    for event in events:
        ids.append(event._attributes["id"])
        causes.append(event.causation_id)
    return Publication(definition.type, ids, causes if any(causes) else [], [], definition.hidden_fields)


def _count_each_once(jobs: Sequence[tuple[_Members, list[NewJob]]], skipped: dict[int, list[str]]) -> None:
    """The first body that has an event answers for its count, and for who skipped it."""
    seen: set[int] = set()
    for members, (first, *_) in jobs:
        publication, before = first.body.publication, len(seen)
        assert publication
        seen.update(members)
        publication.new, publication.counted_with = len(seen) - before, first.ticket.worker
        for line, index in enumerate(members if skipped else ()):
            publication.skipped += [(worker, line) for worker in skipped.pop(index, ())]


def _runs(subscription: Subscription, accepted: dict[int, Ticket]) -> Iterable[list[int]]:
    """The events that may share jobs."""
    worker = subscription.worker
    # Duplicates are told apart, and a rate is counted, job by job.
    if worker.deduplicate or worker.rate_limit:
        return ([index] for index in accepted)
    by_key: dict[str | None, list[int]] = {}
    for index, ticket in accepted.items():
        by_key.setdefault(ticket.ordering_key, []).append(index)
    return by_key.values()


def _delays(store: _current.BoundStore, subscription: Subscription, indexes: list[int]) -> dict[int, int]:
    """Waves are measured in events, so that jobs which had to be cut smaller do not make more of them."""
    wave_size, gap = store._settings.wave_size, store._settings.wave_delay_ms
    per_wave = wave_size * subscription.group_size if wave_size else len(indexes)
    if len(indexes) <= per_wave:
        return dict.fromkeys(indexes, subscription.delay_ms)
    first = subscription.delay_ms or _FIRST_WAVE_MS
    return {index: first + rank // per_wave * gap for rank, index in enumerate(indexes)}


class _Bodies:
    """Packs each run of events once, however many subscribers take it."""

    def __init__(self, events: Sequence[CloudEvent[Any]]) -> None:
        self._events = events
        self._packed: dict[_Members, Body] = {}

    def of(self, members: _Members) -> Body:
        if members not in self._packed:
            events = [self._events[index] for index in members]
            raw = b"\n".join([event.to_json() for event in events])
            name = f"{type(self._events[0]).__name__} at index {members[0]} of the group"
            self._packed[members] = Body.pack(raw, name, _publication(events))
        return self._packed[members]

    def cut(self, indexes: list[int], size: int) -> Iterator[_Members]:
        for start in range(0, len(indexes), size):
            yield from self._fitting(tuple(indexes[start : start + size]))

    def _fitting(self, members: _Members) -> list[_Members]:
        if len(members) == 1 or sum(len(self._events[i].to_json()) for i in members) <= MAX_RAW_BYTES:
            try:
                self.of(members)
                return [members]
            except ExceedLimitError:
                if len(members) == 1:
                    raise
        half = len(members) // 2
        return self._fitting(members[:half]) + self._fitting(members[half:])


def _keyed_if_possible(subscription: Subscription, ticket: Ticket, event: CloudEvent[Any]) -> Ticket:
    """For a job that is born dead, so that `dead retry` puts it in its line."""
    try:
        return subscription.worker._keyed(ticket, (event._copy(),), {})
    except Exception:
        return msgspec.structs.replace(ticket, hidden_fields=event._concrete_definition().hidden_fields)


def verdict_on(subscription: Subscription, ticket: Ticket, event: CloudEvent[Any]) -> Ticket | None:
    """The ticket with the event's keys, or None if the condition says no. The subscriber's code may raise."""
    # Copies, so that code which changes the data misleads no other.
    verdict = subscription.when is None or subscription.when(event._copy())
    if inspect.iscoroutine(verdict):
        verdict.close()
        raise InvalidSubscriber("when returned a coroutine. It must be a plain function, not async.")
    return subscription.worker._keyed(ticket, (event._copy(),), {}) if verdict else None


def _judge(
    store: _current.BoundStore, subscription: Subscription, ticket: Ticket, event: CloudEvent[Any]
) -> Ticket | Failure | None:
    try:
        return verdict_on(subscription, ticket, event)
    except Exception as error:
        if _current.harness:
            raise
        return condition_failed(store, Job("", ticket, (event,), {}), error)


def condition_failed(store: _current.BoundStore, job: Job, error: Exception) -> Failure:
    event, hidden = job.args[0], failures.has_hidden_fields(job)
    logger.error(
        "The condition or a key of %s raised for %s %s. Its job goes to the dead set.",
        job.worker_name,
        type(event).__name__,
        event.id,
        exc_info=concealed(error) if hidden else error,
    )
    if inspect.isawaitable(hook := failures.report(store._settings, error, job)):
        # Not waited for: the publisher may itself be running on that loop.
        asyncio.run_coroutine_threadsafe(failures.await_hooks({"on_error": hook}, job), shared_loop())
    return Failure.of(error, hidden=hidden)
