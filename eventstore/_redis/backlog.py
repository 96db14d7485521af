"""Looks through every job on one server, a page at a time, and changes nothing."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import msgspec

from eventstore._jobs.records import StoredJob
from eventstore._redis.connection import Connection
from eventstore._redis.reading import open_records, split_record

# As `status` names them. A waiting job is parked at its worker's limiter, or in line for its ordering key.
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
_PAGE = 500


class Choice(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which jobs are meant. Workers' names are the keys of a dict, which is Lua's form of a set."""

    queue: str | None = None
    only: dict[str, bool] | None = None
    other_than: dict[str, bool] | None = msgspec.field(name="except", default=None)


def count_jobs(connection: Connection, choice: Choice) -> Counter[State]:
    return Counter(STATE_OF_PLACE[place] for _, place, _ in _rows(connection, choice, with_records=False))


def workers_with_jobs(connection: Connection) -> set[str]:
    headers = (split_record(record)[0] for _, _, record in _rows(connection, Choice(), with_records=True))
    return {header.worker for header in headers if header}


def read_jobs(connection: Connection, choice: Choice | None = None) -> Iterator[tuple[State, StoredJob]]:
    for id, place, record in _rows(connection, choice or Choice(), with_records=True):
        if job := _open(connection, id, record):
            yield STATE_OF_PLACE[place], job


def _rows(connection: Connection, choice: Choice, *, with_records: bool) -> Iterator[list[bytes]]:
    cursor = None
    while cursor != b"0":
        cursor, rows = connection.run(
            "backlog_page", cursor or 0, msgspec.json.encode(choice), int(with_records)
        )
        yield from rows


def _open(connection: Connection, id: bytes, record: bytes | None) -> StoredJob | None:
    """One at a time, as a body may be 50 MB. None if the job has finished since its page was read."""
    while record is not None:
        [job] = open_records(connection, [id], [record])
        if job[1]:
            return job
        # Its payload is missing. That is damage only if the job still refers to it.
        earlier, record = record, connection.command("HGET", connection.key("jobs"), id)
        if record == earlier:
            return job
    return None


def scheduled_by_queue(connection: Connection) -> Counter[str]:
    return _by_queue(connection, b"scheduled")


def held_by_queue(connection: Connection) -> Counter[str]:
    workers = connection.command("SMEMBERS", connection.key("holding"))
    return sum((_by_queue(connection, b"held:" + worker) for worker in workers), Counter[str]())


def _by_queue(connection: Connection, sorted_set: bytes) -> Counter[str]:
    counts = Counter[str]()
    while rows := connection.run("queues_of_page", sorted_set, counts.total(), _PAGE):
        counts.update({queue.decode(errors="replace"): count for queue, count in rows})
    return counts
