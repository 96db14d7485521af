"""Entries as the arguments of the two scripts that add them."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec

from eventstore._config.settings import Settings
from eventstore._jobs.plans import Entry, Publication
from eventstore._jobs.records import Header
from eventstore._redis.connection import Argument
from eventstore._redis.log import LogHeader
from eventstore._support import json

_INLINE_BYTES = 1_024
# If the script declines, the body is sent again.
_MOST_READY_BYTES = 64_000


def for_enqueue(entries: Sequence[Entry], settings: Settings) -> list[bytes]:
    plan: list[object] = []
    parts: list[bytes] = []
    for entry in entries:
        body, events = entry.body, entry.publication
        jobs = [
            (
                job.id,
                msgspec.structs.replace(job.header, compressed=True) if body.compressed else job.header,
                job.delay_ms,
                job.due_ms,
                job.failure.for_lua() if job.failure else False,
            )
            for job in entry.jobs
        ]
        about = (events.type, events.new, not events.replay) if events else False
        plan.append((len(parts) + 2, entry.receipt, jobs, about))
        parts.append(body.stored)
        if events and settings.log_max_bytes:
            parts += _for_log(entry, events)
    return [json.encode((plan, settings.log_max_bytes, settings.log_max_age_ms)), *parts]


def for_enqueue_ready(entry: Entry, settings: Settings) -> list[Argument] | None:
    """None unless that script can take it."""
    body, jobs, events = entry.body, entry.jobs, entry.publication
    size = len(body.stored)
    if not jobs or body.compressed or size > _MOST_READY_BYTES or entry.receipt or (events and events.replay):
        return None
    is_shared = size * max(len(jobs) - 1, 1) > _INLINE_BYTES
    arguments: list[Argument] = [body.stored, jobs[0].id if is_shared else b"", b"", 0, b"", b"", 0, 0]
    for job in jobs:
        header = job.header
        if job.delay_ms or job.due_ms or job.failure or (opening := _opening(header)) is None:
            return None
        arguments += job.id, header.queue, opening
    if events:
        arguments[2:4] = f"published\t{events.type}", events.new
        if settings.log_max_bytes:
            arguments[4:8] = *_for_log(entry, events), settings.log_max_bytes, settings.log_max_age_ms
    return arguments


@lru_cache(maxsize=4_096)
def _opening(header: Header) -> bytes | None:
    """Its JSON but for the closing brace. None if it is more than a job for a queue."""
    has_keys = header.ordering_key or header.deduplication_key or header.cron_tick_ms
    return None if has_keys or header.enqueued_ms or header.payload_id else json.encode(header)[:-1]


def _for_log(entry: Entry, events: Publication) -> tuple[bytes, bytes]:
    """The stream's header, and what the journal has so that a search for an id need not read the stream."""
    # The log takes an entry's id from its first job, so one with no jobs lists only that id.
    made = [(job.id, job.header.worker, job.delay_ms) for job in entry.jobs] or [(entry.id, "", 0)]
    return json.encode(LogHeader(events, made, entry.body.compressed)), json.encode(
        (events.ids, events.causes)
    )
