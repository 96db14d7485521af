"""A job as it is stored: a small ticket that Lua reads, and a body that it never opens."""

from __future__ import annotations

import traceback
import zlib
from collections.abc import Iterable
from typing import Literal

import msgspec

from eventstore._support import json
from eventstore._support.concealing import concealed, messages_of
from eventstore.errors import ExceedLimitError

COMPRESS_OVER_BYTES = 100_000
MAX_STORED_BYTES = 5_000_000
MAX_RAW_BYTES = json.MAX_BYTES
_MAX_MESSAGE_CHARACTERS = 1_000
_MAX_TRACEBACK_CHARACTERS = 16_000

EVENTS = "events"  # CloudEvents, one a line
CALL = "call"  # JSON: args, kwargs and lineage
MESSAGE = "message"  # A Dramatiq message, in Dramatiq's encoding
GARBAGE = "garbage"  # Whatever was found in place of a job


class Ticket(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    queue: str = msgspec.field(name="q")
    worker: str = msgspec.field(name="w")
    kind: str = msgspec.field(name="k")
    version: int = msgspec.field(name="v", default=0)
    max_interruptions: int = msgspec.field(name="m", default=3)
    compressed: bool = msgspec.field(name="z", default=False)
    ordering_key: str | None = msgspec.field(name="o", default=None)
    aliases: tuple[str, ...] = ()  # The ordering key under the worker's previous names. Never stored.
    deduplication_key: str | None = msgspec.field(name="d", default=None)
    # Where the deduplication key does not cover the arguments.
    arguments_digest: str | None = msgspec.field(name="args", default=None)
    queued_by: str | None = msgspec.field(name="by", default=None)
    locks_until_executed: bool = msgspec.field(name="e", default=False)
    lock_ms: int = msgspec.field(name="f", default=0)
    cron_tick_ms: int = msgspec.field(name="c", default=0)
    # The primary database's, when the job was sent. Text, since Lua rounds numbers.
    write_position: str | None = msgspec.field(name="x", default=None)
    hidden_fields: str = msgspec.field(name="h", default="")
    # Names a replay that an inbox must not skip.
    forced_by: str | None = msgspec.field(name="y", default=None)
    # Redis sets the rest.
    enqueued_ms: int = msgspec.field(name="t", default=0)
    ready_ms: int = msgspec.field(name="r", default=0)
    payload_id: str | None = msgspec.field(name="p", default=None)
    failures: int = msgspec.field(name="a", default=0)
    interruptions: int = msgspec.field(name="i", default=0)
    suspect: bool = msgspec.field(name="s", default=False)
    unjudged: bool = False  # Its condition or a key raised, so they are to be asked again.


decode_ticket = msgspec.json.Decoder(Ticket).decode


# Stands in for a job where no subscriber takes an event, which is still to be logged and counted.
NO_WORKER = Ticket("", "", EVENTS)


class Publication(msgspec.Struct, omit_defaults=True, gc=False):
    """What the event log and the counts know of the events in one body."""

    type: str
    ids: list[str]
    causes: list[str | None] = []  # For each event, if any has one.
    skipped: list[tuple[str, int]] = []  # A worker whose condition said no, and to which line.
    hidden_fields: str = ""
    replay: bool = False
    # A group's bodies may overlap, and a body may go to several shards. Each event is to count once.
    new: int = 1
    counted_with: str = ""  # A worker.


class Body(msgspec.Struct, frozen=True, gc=False):
    stored: bytes
    compressed: bool = False
    publication: Publication | None = None

    @classmethod
    def pack(cls, raw: bytes, owner: str, publication: Publication | None = None) -> Body:
        if len(raw) <= COMPRESS_OVER_BYTES:
            return cls(raw, False, publication)
        size = f"{len(raw) / 1e6:.1f} MB"
        if len(raw) <= MAX_RAW_BYTES and (stored := _compress(raw)):
            return cls(stored, True, publication)
        raise ExceedLimitError(
            f"{owner} is too large at {size}: the limit is 5 MB after compression, and 50 MB before. "
            "Store the content elsewhere and pass its id."
        )

    @classmethod
    def repack(cls, raw: bytes) -> Body:
        """For part of a job that was already accepted, which no limit may now refuse."""
        return cls(raw) if len(raw) <= COMPRESS_OVER_BYTES else cls(zlib.compress(raw), compressed=True)

    def unpack(self) -> bytes:
        return zlib.decompress(self.stored) if self.compressed else self.stored


def _compress(raw: bytes) -> bytes | None:
    """Gives up as soon as the result is over the limit."""
    # The quickest level, unless the limit is at stake.
    compressor = zlib.compressobj(1 if len(raw) < MAX_STORED_BYTES / 2 else zlib.Z_DEFAULT_COMPRESSION)
    stored, step = b"", 1 << 20
    for start in range(0, len(raw), step):
        stored += compressor.compress(raw[start : start + step])
        if len(stored) > MAX_STORED_BYTES:
            return None
    stored += compressor.flush()
    return stored if len(stored) <= MAX_STORED_BYTES else None


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    """An error as text, so that it holds no frames and any process can read it."""

    type: str = "Unknown"
    message: str = ""
    traceback: str = ""
    withheld: str | None = None  # The real message, where `message` is only the mask.

    @classmethod
    def of(cls, error: BaseException, *, hidden: bool = False) -> Failure:
        if hidden:
            withheld = _shorten(messages_of(error), _MAX_MESSAGE_CHARACTERS)
            return msgspec.structs.replace(cls.of(concealed(error)), withheld=withheld)
        try:
            message = str(error)
        except BaseException:
            message = "<the error cannot be printed>"
        try:
            lines = traceback.format_exception(error)
        except BaseException:
            lines = traceback.format_tb(error.__traceback__)
        trace = "".join(_shorten(line, _MAX_MESSAGE_CHARACTERS * 2) for line in lines)
        return cls(
            type(error).__name__,
            _shorten(message, _MAX_MESSAGE_CHARACTERS),
            _shorten(trace, _MAX_TRACEBACK_CHARACTERS),
        )

    def for_lua(self) -> tuple[str, str]:
        return json.encode(msgspec.structs.replace(self, traceback="")).decode(), self.traceback


def _shorten(text: str, limit: int) -> str:
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


class NewJob(msgspec.Struct, gc=False):
    ticket: Ticket
    body: Body
    delay_ms: int = 0
    due_ms: int = 0
    failure: Failure | None = None  # Sends it straight to the dead set.
    id: str = ""
    receipt: str = ""  # The outbox row that it comes from.


def real(jobs: Iterable[NewJob]) -> list[NewJob]:
    """Without those that only stand in for a job."""
    return [job for job in jobs if job.ticket.worker]


class Part(msgspec.Struct, frozen=True):
    """What becomes of a job that did not simply finish, or of some of its events."""

    # "wait" goes back to be parked at its gate.
    state: Literal["retry", "dead", "held", "keep", "wait", "skipped"]
    delay_ms: int = 0
    failure: Failure | None = None  # Spends an attempt, unless it is the reason for a hold.
    body: Body | None = None  # None keeps the job's own.
    starts_afresh: bool = False  # The job's earlier failures were those of another event.
    still_runs: bool = False  # Its thread is stuck, so it takes this state only when the lease ends.
    reported: bool = False  # Its hooks have run.
    keyed: Ticket | None = None  # For an unjudged event that its condition now accepts.
