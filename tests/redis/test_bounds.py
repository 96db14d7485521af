"""No call does work in proportion to the backlog. On the real Redis, whose Lua stack has the limit."""

import pytest

from tests.support.kit import DeadSet, advance_clock
from tests.support.storage import FAILURE, HOUR, add, job, keys, link_to, open_lease, read, take

MANY, BOUND = 50_000, 1_000


@pytest.fixture
def link(redis_server):
    link = link_to(redis_server)
    yield link
    link.close()


def test_due_and_then_orphaned_jobs_move_in_bounded_steps(link):
    add(link, *(job(delay_ms=HOUR) for _ in range(MANY)))
    advance_clock(link, 2 * HOUR)
    lease = open_lease(link)
    while waiting := read(link, "ZCARD", "scheduled"):
        take(lease, BOUND)
        assert 0 < waiting - read(link, "ZCARD", "scheduled") <= BOUND
    held = read(link, "SCARD", "lease:one")
    assert held == MANY

    advance_clock(link, HOUR)
    while held:
        held, returned, _ = link.run("release", lease.id, "expired")
        assert 0 < returned <= BOUND
    assert read(link, "LLEN", "queue:default") == MANY


def test_dead_jobs_are_read_and_deleted_in_bounded_steps(link):
    ids = add(link, *(job(failure=FAILURE) for _ in range(MANY)))
    pages = [[record.id for record in page] for page in DeadSet(link).pages()]

    assert max(map(len, pages)) <= 2 * BOUND
    assert sorted(id for page in pages for id in page) == ids
    assert DeadSet(link).act("delete", ids) == MANY
    assert keys(link) == set()
