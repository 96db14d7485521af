"""Jobs that some process could not read, and that wait for one that can."""

from typing import NamedTuple

import msgspec

from eventstore._jobs.records import Failure, StoredJob
from eventstore._redis.connection import Connection
from eventstore._redis.reading import open_records

_PAGE = 50


class HeldCount(NamedTuple):
    worker: str
    jobs: int
    oldest_ms: int
    reasons: list[str]  # Of a sample.


def tend_held(connection: Connection, hold_for_ms: int) -> tuple[dict[str, int], list[str]]:
    """Returns when each worker's newest job was held, and the ids of jobs that have now died of waiting."""
    workers, buried = connection.run("held_tend", hold_for_ms)
    return {worker.decode(): newest for worker, newest in workers}, [id.decode() for id in buried]


def held_page(connection: Connection, worker: str, after_ms: int) -> tuple[int, list[StoredJob]]:
    """Returns the cursor for the next page, and no jobs at the end."""
    reply = connection.run("held_page", worker, after_ms, _PAGE)
    return (reply[0], open_records(connection, reply[1], reply[2])) if reply else (after_ms, [])


def held_counts(connection: Connection) -> list[HeldCount]:
    return sorted(
        HeldCount(
            worker.decode(),
            jobs,
            max(oldest_ms, 0),
            list(
                dict.fromkeys(msgspec.json.decode(error, type=Failure).message for error in errors if error)
            ),
        )
        for worker, jobs, oldest_ms, errors in connection.run("held_count")
    )
