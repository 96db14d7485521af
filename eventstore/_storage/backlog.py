"""Looks through every job on one server, a page at a time, and changes nothing."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import msgspec

from eventstore._storage.link import Link
from eventstore._storage.reading import StoredJob, open_records, split_record

# As `status` names them. A waiting job is parked at its worker's gate, or in line for its ordering key.
State = Literal["ready", "scheduled", "waiting", "held", "running", "dead"]

STATE_OF_PLACE: dict[bytes, State] = {
    b"ready": "ready",
    b"suspect": "ready",
    b"scheduled": "scheduled",
    b"parked": "waiting",
    b"line": "waiting",
    b"held": "held",
    b"running": "running",
    b"dead": "dead",
}


class Choice(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which jobs are meant. Workers' names are the keys of a dict, which is Lua's form of a set."""

    queue: str | None = None
    only: dict[str, bool] | None = None
    other_than: dict[str, bool] | None = msgspec.field(name="except", default=None)


def count_jobs(link: Link, choice: Choice) -> Counter[State]:
    return Counter(STATE_OF_PLACE[place] for _, place, _ in _rows(link, choice, with_records=False))


def workers_with_jobs(link: Link) -> set[str]:
    tickets = (split_record(record)[0] for _, _, record in _rows(link, Choice(), with_records=True))
    return {ticket.worker for ticket in tickets if ticket}


def read_jobs(link: Link, choice: Choice | None = None) -> Iterator[tuple[State, StoredJob]]:
    for id, place, record in _rows(link, choice or Choice(), with_records=True):
        if job := _open(link, id, record):
            yield STATE_OF_PLACE[place], job


def _rows(link: Link, choice: Choice, *, with_records: bool) -> Iterator[list[bytes]]:
    cursor = None
    while cursor != b"0":
        cursor, rows = link.run("backlog_page", cursor or 0, msgspec.json.encode(choice), int(with_records))
        yield from rows


def _open(link: Link, id: bytes, record: bytes | None) -> StoredJob | None:
    """One at a time, as a body may be 50 MB. None if the job has finished since its page was read."""
    while record is not None:
        [job] = open_records(link, [id], [record])
        if job[1]:
            return job
        # Its payload is missing. That is damage only if the job still refers to it.
        earlier, record = record, link.command("HGET", link.key("jobs"), id)
        if record == earlier:
            return job
    return None
