"""From an entry of stock Dramatiq's Redis broker to a job of ours."""

import hashlib
import re

import dramatiq
import msgspec
from dramatiq.common import q_name

from eventstore._dramatiq.external import carried_entry
from eventstore._jobs.plans import Entry, NewJob
from eventstore._jobs.records import GARBAGE, MESSAGE, Body, Failure, Header
from eventstore._support import json

_LATEST_MS = 10**14 - 1  # Lua prints 14 digits exactly.
_LAST_ERROR = re.compile(r"^ .*\n(?:[\w.<>]+\.)?(\w+)(?:: (.*))?$", re.MULTILINE)
_MAX_MESSAGE_CHARACTERS = 1_000


def as_entry(pile_queue: str, id: bytes, raw: bytes, died_ms: int | None) -> Entry:
    """It has one job. For a dead one, `due_ms` is when it died."""
    queue = q_name(pile_queue)
    try:
        entry = _decoded(queue, raw, is_dead=died_ms is not None)
        json.encode(entry.jobs)  # Refuses text that UTF-8 cannot hold.
    except Exception:  # The application's Dramatiq encoder may raise anything.
        failure = Failure("UnreadableJob", "Dramatiq's queue held an entry that cannot be decoded.")
        entry = Entry(Body.repack(raw), [NewJob(Header(queue, "(unreadable)", GARBAGE), failure=failure)])
    [job] = entry.jobs
    if job.failure:
        job.due_ms = died_ms or 0
    # Not the message's own id, which its retries and copies share. Like our ids, it sorts by time.
    digest = hashlib.sha256(pile_queue.encode() + id).hexdigest()
    job.id = f"{job.header.enqueued_ms * 1000:013x}{digest[:16]}"
    return entry


def _decoded(queue: str, raw: bytes, *, is_dead: bool) -> Entry:
    message = dramatiq.Message.decode(raw)
    options = message.options
    due_ms = _time(options.pop("eta", None))
    options.pop("redis_message_id", None)
    entry = carried_entry(message)
    if entry is None:
        worker = msgspec.convert(message.actor_name, str)
        retries = options.get("retries")
        header = Header(queue, worker, MESSAGE, failures=retries if type(retries) is int else 0)
        entry = Entry(Body.repack(message.copy(queue_name=queue).encode()), [NewJob(header)])
    [job] = entry.jobs
    job.due_ms = due_ms
    failures = job.header.failures
    if is_dead and job.failure is None:
        # Dramatiq stores a dead letter as it was before its last attempt.
        job.failure, failures = _failure(str(options.get("traceback", ""))), failures + 1
    enqueued_ms = _time(job.header.enqueued_ms or message.message_timestamp)
    job.header = msgspec.structs.replace(job.header, enqueued_ms=enqueued_ms, failures=failures)
    return entry


def _time(value: object) -> int:
    return int(min(value, _LATEST_MS)) if isinstance(value, int | float) and value > 0 else 0


def _failure(traceback: str) -> Failure:
    traceback = traceback.encode(errors="backslashreplace").decode()
    if errors := _LAST_ERROR.findall(traceback):
        error_class, message = errors[-1]
        return Failure(error_class, message[:_MAX_MESSAGE_CHARACTERS], traceback)
    return Failure("DeadLetter", "Dramatiq gave up on it, and did not keep the error.", traceback)
