from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from copy import copy

import pytest

from tests.support.internals import Keeper
from tests.support.kit import Body, DeadSet, LeaseLost, advance_clock, nack, share
from tests.support.storage import FAILURE, HOUR, LARGE, add, job, keys, link_to, open_lease, pairs, read, take
from tests.support.waiting import wait_for


def test_a_job_wakes_one_waiter(redis_server):
    link = link_to(redis_server)
    leases = [open_lease(link, name) for name in "abc"]
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(lease.wait, ["default"], 30) for lease in leases]
        wait_for(lambda: redis_server.client.info()["blocked_clients"] == 3)
        add(link, job())
        assert wait(waits, 20, FIRST_COMPLETED).done
        assert redis_server.client.info()["blocked_clients"] == 2
        for lease in leases:
            lease.nudge()
        assert not wait(waits, 20).not_done
    link.close()


def test_a_fetch_passes_the_token_on_while_jobs_remain(link):
    add(link, job(), job())
    lease = open_lease(link)
    for tokens_after in (1, 0):
        lease.wait(["default"], 5)
        assert read(link, "LLEN", "wake:default") == 0
        take(lease, 1)
        assert read(link, "LLEN", "wake:default") == tokens_after


def test_a_lost_lease_cannot_touch_a_job_that_another_holds(link):
    [id] = add(link, job())
    old = open_lease(link, "old")
    take(old)
    advance_clock(link, HOUR)
    old.release("expired")
    take(open_lease(link, "new"))

    with pytest.raises(LeaseLost):
        take(old, done=[id])
    assert old.open({}) == set()
    take(old, done=[id])
    old.hand_back([id])
    assert not nack(old, id, [share("dead", 0, FAILURE)])
    assert not nack(old, id, [share("retry", 0, FAILURE)])

    assert read(link, "SMEMBERS", "lease:new") == [id.encode()]
    assert keys(link) == {"jobs", "lease:new", "leases", "epochs", "processes"}


def test_a_fetch_from_before_a_reconnection_is_refused(link):
    lease = open_lease(link)
    late = copy(lease)
    ids = add(link, job())
    lease.open({})

    with pytest.raises(LeaseLost):
        take(late)
    assert list(take(lease)) == ids


def test_only_a_lease_that_stays_expired_is_ended(link):
    add(link, job(), job())
    for name in ("silent", "late"):
        take(open_lease(link, name), 1)
    keeper = Keeper(link, iter([0, 10]).__next__)
    advance_clock(link, HOUR)

    keeper.tick([])
    assert {"lease:silent", "lease:late"} <= keys(link)
    keeper.tick(["late"])

    assert read(link, "ZRANGE", "leases", 0, -1) == [b"late"]
    assert read(link, "LLEN", "queue:default") == 1


def test_suspects_go_singly_to_an_idle_process(link):
    ids = add(link, job(), job())
    lease = open_lease(link)
    take(lease)
    lease.release("crashed")
    lease.open({})
    assert take(lease) == {}
    add(link, job())

    [(id, (ticket, _))] = take(lease, idle=True).items()

    assert id in ids
    assert (ticket.suspect, ticket.interruptions) == (True, 0)


@pytest.mark.parametrize(("why", "uncounted"), [("interrupted", 0), ("crashed", 1), ("expired", 2)])
def test_a_job_is_dead_after_three_counted_interruptions(link, why, uncounted):
    [id] = add(link, job())
    for _ in range(uncounted + 3):
        lease = open_lease(link)
        assert list(take(lease, idle=True)) == [id]
        advance_clock(link, HOUR)
        lease.release(why)

    [dead] = DeadSet(link).find([id])
    assert (dead.failure.type, dead.header.interruptions, dead.header.failures) == ("Interrupted", 3, 0)


def test_garbage_between_two_jobs_is_kept_in_the_dead_set(link):
    ids = add(link, job())
    read(link, "RPUSH", "queue:default", b"\xff not a job")
    ids += add(link, job())

    assert list(take(open_lease(link))) == ids

    [[dead]] = DeadSet(link).pages()
    assert DeadSet(link).details(dead)[0] == b"\xff not a job"


@pytest.mark.parametrize("record", [b"", b"\xff\n{}", b"[1]\n{}", b'{"q":1}\n{}'])
def test_a_damaged_record_can_be_buried_and_deleted(link, record):
    [id] = add(link, job())
    read(link, "HSET", "jobs", id, record)
    lease = open_lease(link)

    assert take(lease) == {id: (None, b"")}
    assert nack(lease, id, [share("dead", 0, FAILURE)])
    assert DeadSet(link).act("delete", [id]) == 1
    lease.release("interrupted")
    assert keys(link) == set()


def test_a_job_that_comes_apart_leaves_its_siblings_payload_alone(link):
    body = Body(LARGE)
    first, second = add(link, job(body), job(body))
    lease = open_lease(link)
    take(lease, 1)

    nack(
        lease, first, [share("retry", 0, FAILURE, Body(b"x" * 1500)), share("retry", 0, FAILURE, Body(b"y"))]
    )

    fetched = take(lease)
    assert fetched[second][1] == LARGE
    assert sorted(body for _, body in fetched.values()) == [LARGE, b"x" * 1500, b"y"]
    assert list(pairs(link, "refs").values()) == [b"1", b"1"]
