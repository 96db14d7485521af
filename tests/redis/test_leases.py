from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from copy import copy

import pytest

from tests.support.internals import Keeper
from tests.support.kit import (
    CALL,
    Body,
    DeadSet,
    Header,
    LeaseLost,
    RawJob,
    advance_clock,
    nack,
    outcomes,
    share,
)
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


_WRONG_KEYS = [
    b'{"q":"default","w":"Export","k":"call","%b":{}}\n{}' % field for field in (b"o", b"d", b"p", b"b")
]


@pytest.mark.parametrize("record", [b"", b"\xff\n{}", b"[1]\n{}", b'{"q":1}\n{}', *_WRONG_KEYS])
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


def test_a_fetch_behind_a_wait_takes_jobs_only_into_an_empty_lease_of_its_epoch(redis_server):
    link = link_to(redis_server)
    lease = open_lease(link)
    take(lease)

    def woken_by(*actions):
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(lease.wait_and_fetch, ["default"], 8, 30, lease.epoch)
            wait_for(lambda: redis_server.client.info()["blocked_clients"])
            for action in actions:
                action()
            fetched, nudged = waiting.result()
        return fetched and len(fetched.jobs), nudged

    def add_one():
        add(link, job())

    assert woken_by(lease.nudge) == (0, True)
    assert woken_by(add_one) == (1, False)
    assert woken_by(add_one) == (None, False)
    lease.fetch([], 0, done=list({*take(lease), *lease.open({})}))
    assert keys(link).isdisjoint({"jobs", "lease:one"})

    for change in (lambda: lease.open({}), redis_server.client.script_flush):
        assert woken_by(change, add_one) == (None, False)
        [id] = take(lease)
        lease.fetch([], 0, done=[id])
    link.close()


def test_a_full_fetch_costs_no_command_for_each_other_queue_and_leaves_each_its_token(redis_server):
    link, queues = link_to(redis_server), [f"queue{number}" for number in range(50)]
    add(link, *(job(queue=queue) for queue in queues for _ in range(5)))
    lease = open_lease(link)

    def commands(queues):
        redis_server.client.config_resetstat()
        assert len(take(lease, 1, queues)) == 1
        return sum(each["calls"] for each in redis_server.client.info("commandstats").values())

    assert commands(queues) == commands(queues[:5])
    lease.wait(queues[-1:], 5)
    take(lease, 1, queues)
    assert [read(link, "LLEN", f"wake:{queue}") for queue in queues] == [1] * 50
    link.close()


def test_a_process_with_no_room_still_finds_a_quiet_organization_behind_a_backlog(link):
    def job_of(organization):
        return RawJob(Header("default", "Worker", CALL, organization=organization), Body(b"{}"))

    add(link, *(job_of("loud") for _ in range(1_500)))
    [quiet] = add(link, job_of("quiet"))
    lease = open_lease(link)
    assert take(lease, 0) == {}

    assert quiet in take(lease, 2)


def test_one_call_ends_many_jobs_each_in_its_own_way(link):
    ids = add(link, *(job() for _ in range(4)))
    lease = open_lease(link)
    take(lease, 3)
    parts = [outcomes.Split((share("retry", 0, FAILURE, Body(text)),)) for text in (b"first", LARGE)]
    endings = [parts[0], outcomes.Dead(FAILURE), parts[1], outcomes.Dead(FAILURE)]

    assert lease.nack_all([(id, ending, False) for id, ending in zip(ids, endings, strict=True)]) == 3
    assert [record.id for page in DeadSet(link).pages() for record in page] == [ids[1]]
    bodies = {id: body for id, (_, body) in take(lease).items()}
    assert bodies == {ids[0]: b"first", ids[2]: LARGE, ids[3]: b"{}"}


def test_a_shared_body_goes_with_its_last_job_however_they_are_acked(link):
    bodies = Body(LARGE), Body(LARGE * 2)
    ids = add(link, *(job(body) for body in bodies for _ in range(3)))
    lease = open_lease(link)
    take(lease)

    lease.fetch([], 0, done=ids[:5])
    assert list(pairs(link, "payloads").values()) == [LARGE * 2]
    assert list(pairs(link, "refs").values()) == [b"1"]
    lease.fetch([], 0, done=ids[5:])
    assert keys(link).isdisjoint({"payloads", "refs"})
