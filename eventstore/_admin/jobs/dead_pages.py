"""The dead set, newest first, at a cost that does not depend on its size."""

from collections.abc import Iterator
from heapq import merge
from itertools import islice

import msgspec

from eventstore._admin.jobs.dead import DeadJob, hidden_by_worker, listed, matcher
from eventstore._admin.servers import from_each_server
from eventstore._redis.dead_set import PAGE, DeadRecord, DeadSet, Position

__all__ = ["DeadPage", "Position", "dead_page"]

MOST_SEARCHED = 5_000


class DeadPage(msgspec.Struct):
    jobs: list[DeadJob]
    searched: int
    next: Position | None  # None when nothing older is left.


def dead_page(size: int, *, before: Position | None = None, worker: str = "", error: str = "") -> DeadPage:
    """Filters as `Selection` does. It stops at MOST_SEARCHED jobs, so a short page may have a next one."""
    matches = matcher([worker] if worker else [], error)
    step, hidden_now = PAGE if worker or error else size + 1, hidden_by_worker()

    shards, _ = from_each_server(
        lambda connection: _records(dead := DeadSet(connection), dead.newest_before(before, step), step)
    )
    records = iter(merge(*shards, key=lambda record: record.position, reverse=True))
    page = DeadPage([], 0, None)
    for record in islice(records, MOST_SEARCHED):
        page.searched += 1
        page.next = record.position
        if matches(record):
            page.jobs.append(listed(record, hidden_now))
        if len(page.jobs) == size:
            break
    if next(records, None) is None:
        page.next = None
    return page


def _records(dead: DeadSet, page: list[DeadRecord], step: int) -> Iterator[DeadRecord]:
    while page:
        yield from page
        page = dead.newest_before(page[-1].position, step)
