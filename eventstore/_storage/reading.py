"""From records as Redis returns them to jobs with their whole bodies."""

import zlib

import msgspec

from eventstore._storage.link import Link
from eventstore._storage.records import Body, Ticket, decode_ticket

# Id, ticket and body. A job that is damaged has no ticket.
StoredJob = tuple[str, Ticket | None, bytes]


def open_records(link: Link, ids: list[bytes], records: list[bytes]) -> list[StoredJob]:
    split = [split_record(record or b"") for record in records]
    # Large bodies are read with plain commands: a pass through Lua would copy and hash each one.
    wanted = list({ticket.payload_id for ticket, _ in split if ticket and ticket.payload_id})
    key = link.key("payloads")
    reads = [(b"HGET", key, payload_id) for payload_id in wanted]
    payloads = dict(zip(wanted, link.send(reads), strict=True)) if wanted else {}
    jobs: list[StoredJob] = []
    for id, (ticket, inline) in zip(ids, split, strict=True):
        body = payloads[ticket.payload_id] if ticket and ticket.payload_id else inline
        if ticket and body and ticket.compressed:
            body = _unpack(body)
        jobs.append((id.decode(), ticket, body) if ticket and body else (id.decode(), None, b""))
    return jobs


class _Identified(msgspec.Struct):
    id: str


def event_ids(body: bytes) -> list[str]:
    """Nothing for what is not events."""
    try:
        return [event.id for event in msgspec.json.Decoder(_Identified).decode_lines(body)]
    except (ValueError, RecursionError):
        return []


def split_record(record: bytes) -> tuple[Ticket | None, bytes]:
    head, _, inline = record.partition(b"\n")
    try:
        return decode_ticket(head), inline
    except (msgspec.DecodeError, UnicodeError):
        return None, b""


def _unpack(stored: bytes) -> bytes | None:
    try:
        return Body(stored, compressed=True).unpack()
    except zlib.error:
        return None
