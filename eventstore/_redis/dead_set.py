"""Reading and emptying the dead set, a page at a time, from either end."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from eventstore._jobs.records import GARBAGE, Body, Failure, Header, StoredJob, decode_header
from eventstore._redis.connection import Connection
from eventstore._redis.reading import open_records

PAGE = 400


class Position(NamedTuple):
    """Sorts as the dead set does, and still marks a place once its job has left."""

    died_ms: int
    id: str


class DeadRecord(NamedTuple):
    id: str
    died_ms: int
    header: Header
    failure: Failure  # Without its traceback: see `details`.
    dead_set: "DeadSet"

    @property
    def position(self) -> Position:
        return Position(self.died_ms, self.id)


class DeadSet:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def count(self, after_ms: int = -1, until_ms: int | None = None) -> int:
        until = "+inf" if until_ms is None else until_ms
        return int(self._connection.command("ZCOUNT", self._connection.key("dead"), f"({after_ms}", until))

    def pages(self, after_ms: int = -1, until_ms: int | None = None) -> Iterator[list[DeadRecord]]:
        until = "+inf" if until_ms is None else until_ms
        after_id = b""
        while rows := self._connection.run("dead_page", "after", after_ms, after_id, PAGE, until):
            yield [_record(self, *row) for row in rows]
            after_id, after_ms = rows[-1][:2]

    def newest_before(self, before: Position | None, count: int) -> list[DeadRecord]:
        rows = self._connection.run("dead_page", "before", *(before or ("+inf", "")), count)
        return [_record(self, *row) for row in rows]

    def find(self, ids: Sequence[str]) -> list[DeadRecord]:
        pages = (
            self._connection.run("dead_page", "ids", *ids[i : i + PAGE]) for i in range(0, len(ids), PAGE)
        )
        return [_record(self, *row) for page in pages for row in page]

    def details(self, record: DeadRecord) -> tuple[bytes, str]:
        """The job's body, and its traceback."""
        key, payload_id = self._connection.key, record.header.payload_id
        body_read = ("HGET", key("payloads"), payload_id) if payload_id else ("HGET", key("jobs"), record.id)
        stored, traceback = self._connection.send([body_read, ("HGET", key("tracebacks"), record.id)])
        body = (stored or b"") if payload_id else (stored or b"").partition(b"\n")[2]
        try:
            body = Body(body, record.header.compressed).unpack()
        except zlib.error:
            body = b"<damaged>"
        return body, (traceback or b"").decode(errors="replace")

    def act(self, action: Literal["retry", "delete"], ids: Sequence[str]) -> int:
        """Returns how many of them were dead."""
        pages = (ids[start : start + PAGE] for start in range(0, len(ids), PAGE))
        return sum(self._connection.run("dead_act", action, *page) for page in pages)

    def trim(self, keep: int) -> list[DeadRecord]:
        """Deletes up to a page of the oldest jobs beyond the newest `keep`, and returns them."""
        return [_record(self, *row) for row in self._connection.run("dead_trim", keep, repeatable=False)]

    def unreported(self) -> Iterator[tuple[StoredJob, Failure]]:
        """The jobs whose hooks have yet to run. Asking for the next says that the last one's have."""
        id = b""
        while claimed := self._connection.run("dead_claim", id):
            id, record, error = claimed
            yield open_records(self._connection, [id], [record])[0], _failure(error)


def _failure(error: bytes) -> Failure:
    try:
        return msgspec.json.decode(error, type=Failure)
    except (msgspec.DecodeError, UnicodeError):
        return Failure()


def _record(dead_set: DeadSet, id: bytes, died_ms: int, header: bytes, error: bytes) -> DeadRecord:
    try:
        decoded = decode_header(header)
    except (msgspec.DecodeError, UnicodeError):
        decoded = Header("default", "(unreadable)", GARBAGE)
    return DeadRecord(id.decode(errors="replace"), died_ms, decoded, _failure(error), dead_set)
