import pytest

from eventstore.errors import PublishError
from tests.support.kit import Body, RedisTrouble, nack, share, store_jobs
from tests.support.servers import RedisServer
from tests.support.storage import FAILURE, HOUR, LARGE, add, job, keys, link_to, open_lease, pairs, read, take

WRITTEN = """jobs payloads refs errors tracebacks queues queue:a queue:b wake:a wake:b scheduled alarm dead
unreported"""


def fan_out():
    body = Body(LARGE)
    return job(body, "a"), job(body, "b"), job(body, delay_ms=HOUR), job(body, failure=FAILURE)


def test_the_fan_out_below_writes_every_kind_of_key(link):
    add(link, *fan_out())
    assert keys(link) == set(WRITTEN.split())


@pytest.mark.parametrize("key", [*WRITTEN.split(), "meta"])
def test_a_key_of_the_wrong_type_stops_the_whole_fan_out(link, key):
    read(link, "SET", key, "a string")

    with pytest.raises(PublishError, match=r"(?s)WRONGTYPE.*Nothing was queued"):
        add(link, *fan_out())

    assert keys(link) == {key} - {"meta"}


def test_a_full_redis_refuses_a_whole_fan_out_and_still_drains():
    with RedisServer() as server:
        link = link_to(server)
        done, retried, returned, cut_off = add(link, *(job(LARGE) for _ in range(4)))
        before = server.contents()
        server.client.config_set("maxmemory", 1)

        with pytest.raises(PublishError, match=r"maxmemory.*Nothing was queued"):
            add(link, *fan_out())
        assert server.contents() == before

        lease = open_lease(link)
        assert len(take(lease)) == 4
        link.run("renew", HOUR, lease.id)
        take(lease, 0, done=[done])
        assert nack(lease, retried, [share("retry", 0, FAILURE)])
        lease.hand_back([returned])
        lease.release("interrupted")
        lease = open_lease(link)
        assert set(take(lease)) == {retried, returned, cut_off}
        take(lease, 0, done=[retried, returned, cut_off])
        lease.release("interrupted")
        assert keys(link) == set()
        link.close()


def test_sending_a_batch_twice_adds_nothing(link):
    jobs = fan_out()
    ids = add(link, *jobs)
    lease = open_lease(link)
    take(lease, done=list(take(lease, queues=["a"])))

    store_jobs(link, jobs)

    assert list(take(lease, queues=["a", "b"])) == [ids[1]]
    assert list(pairs(link, "refs").values()) == [b"3"]


def test_a_large_payload_is_stored_once_and_freed_with_its_last_job(link):
    body = Body(LARGE)
    ids = add(link, *(job(body) for _ in range(3)))
    lease = open_lease(link)
    assert [body for _, body in take(lease).values()] == [LARGE] * 3
    assert not any(LARGE in record for record in pairs(link, "jobs").values())

    for id in ids:
        assert list(pairs(link, "payloads").values()) == [LARGE]
        take(lease, done=[id])

    lease.release("interrupted")
    assert keys(link) == set()


@pytest.mark.parametrize("copies", [1, 20, 2_000], ids=["inline", "apart", "compressed"])
def test_a_body_comes_back_byte_for_byte_through_every_rewrite(link, copies):
    raw = b'{"a": [], "n": 12345678901234567890123, "f": 0.12345678901234567}\n\x00\xff' * copies
    [id] = add(link, job(Body.pack(raw, "It")))
    lease = open_lease(link)
    assert take(lease)[id][1] == raw
    nack(lease, id, [share("retry", 0, FAILURE)])
    assert take(lease)[id][1] == raw
    lease.release("crashed")
    assert take(open_lease(link), idle=True)[id][1] == raw


def test_a_newer_format_is_refused(link):
    lease = open_lease(link)
    read(link, "HSET", "meta", "format", 99)

    with pytest.raises(PublishError, match="format 99: upgrade eventstore"):
        add(link, job())
    with pytest.raises(RedisTrouble, match="format 99: upgrade eventstore"):
        take(lease)

    assert pairs(link, "meta") == {"format": b"99"}
    assert "jobs" not in keys(link)
