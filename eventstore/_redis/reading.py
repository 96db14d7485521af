"""From records as Redis returns them to jobs with their whole bodies."""

import zlib

import msgspec

from eventstore._jobs.records import Body, Header, StoredJob, decode_header
from eventstore._redis.connection import Connection


def open_records(connection: Connection, ids: list[bytes], records: list[bytes]) -> list[StoredJob]:
    split = [split_record(record or b"") for record in records]
    # Large bodies are read with plain commands: a pass through Lua would copy and hash each one.
    wanted = list({header.payload_id for header, _ in split if header and header.payload_id})
    key = connection.key("payloads")
    reads = [(b"HGET", key, payload_id) for payload_id in wanted]
    payloads = dict(zip(wanted, connection.send(reads), strict=True)) if wanted else {}
    jobs: list[StoredJob] = []
    for id, (header, inline) in zip(ids, split, strict=True):
        body = payloads[header.payload_id] if header and header.payload_id else inline
        if header and body and header.compressed:
            body = _unpack(body)
        jobs.append((id.decode(), header, body) if header and body else (id.decode(), None, b""))
    return jobs


class _Identified(msgspec.Struct):
    id: str


def event_ids(body: bytes) -> list[str]:
    """Nothing for what is not events."""
    try:
        return [event.id for event in msgspec.json.Decoder(_Identified).decode_lines(body)]
    except (ValueError, RecursionError):
        return []


def split_record(record: bytes) -> tuple[Header | None, bytes]:
    head, _, inline = record.partition(b"\n")
    try:
        return decode_header(head), inline
    except (msgspec.DecodeError, UnicodeError):
        return None, b""


def _unpack(stored: bytes) -> bytes | None:
    try:
        return Body(stored, compressed=True).unpack()
    except zlib.error:
        return None
