"""The short script for the common case must store what the general one does."""

import json
import re

import pytest
from msgspec.structs import replace

from eventstore.errors import PublishError
from tests.support.internals import Publication, Settings, enqueue, for_enqueue, for_enqueue_ready
from tests.support.kit import Body, connect, entries_for
from tests.support.storage import FAILURE, HOUR, LARGE, add, job, keys, open_lease, pairs, read, take

SETTINGS = Settings()


def fan_out(stored, queues="aab"):
    body = Body(stored)
    return entries_for([job(body, queue) for queue in queues], Publication("noted", ["e1"], ["e0"]))


def add_entries(link, entries):
    enqueue(link, entries)
    return [job.id for job in entries[0].jobs]


def timeless(server, namespace):
    found = []
    for key, value in sorted(server.contents().items()):
        if isinstance(value, dict):
            value = sorted((field, canonical(each)) for field, each in value.items() if field != b"bytes")
        if key.startswith(f"{namespace}:".encode()):
            found.append((key.partition(b":")[2], sorted(value) if isinstance(value, set) else value))
    return re.sub(r"\b\d{13}(-\d+)?", "TIME", repr(found).replace(r"\n", " "))


def canonical(value):
    ticket, newline, body = value.partition(b"\n")
    return (sorted(json.loads(ticket).items()), body) if newline else value


@pytest.mark.parametrize("stored", [b'{"a": []}', LARGE], ids=["inline", "apart"])
def test_both_scripts_store_the_same(redis_server, stored):
    short, general = (connect(redis_server.url, name) for name in ("short", "general"))
    first, second = fan_out(b"{}", "a"), fan_out(stored)
    for link in short, general:
        link.run("enqueue", *for_enqueue(first, SETTINGS))

    assert short.run("enqueue_ready", *for_enqueue_ready(second[0], SETTINGS)) == 1
    general.run("enqueue", *for_enqueue(second, SETTINGS))

    assert timeless(redis_server, "short") == timeless(redis_server, "general")
    counted = [int(pairs(link, "log:state")["bytes"]) for link in (short, general)]
    assert counted[0] == pytest.approx(counted[1], abs=5)
    for link in short, general:
        link.close()


def test_sending_it_twice_adds_and_logs_nothing(link):
    add_entries(link, fan_out(b"{}", "a"))
    arguments = for_enqueue_ready(fan_out(LARGE)[0], SETTINGS)

    assert [link.run("enqueue_ready", *arguments) for _ in range(2)] == [1, 1]

    assert [read(link, "HLEN", "jobs"), read(link, "XLEN", "log")] == [4, 2]
    assert pairs(link, "counts") == {"published\tnoted": b"2"}


def test_a_small_body_for_many_is_stored_once_and_freed(link):
    add_entries(link, fan_out(b"{}", "b"))
    ids = add_entries(link, fan_out(b"s" * 600, "aaaaa"))
    assert list(pairs(link, "payloads").values()) == [b"s" * 600]

    lease = open_lease(link)
    assert [body for _, body in take(lease, queues=["a"]).values()] == [b"s" * 600] * 5
    take(lease, 0, done=ids)

    assert not keys(link) & {"payloads", "refs"}


@pytest.mark.parametrize("key", ["jobs", "payloads", "refs", "queues", "queue:a", "queue:b", "wake:b"])
def test_a_key_of_the_wrong_type_stops_it_whole(link, key):
    read(link, "HSET", "meta", "format", 1)
    read(link, "SET", key, "a string")
    body = Body(LARGE)

    with pytest.raises(PublishError, match=r"(?s)WRONGTYPE.*Nothing was queued"):
        add(link, job(body, "a"), job(body, "b"))

    assert keys(link) == {key}


@pytest.mark.parametrize("change", [{"delay_ms": HOUR}, {"due_ms": HOUR}, {"failure": FAILURE}], ids=repr)
def test_one_job_that_is_not_simply_ready_sends_all_the_general_way(change):
    [entry] = fan_out(b"{}")
    assert for_enqueue_ready(entry, SETTINGS)
    entry.jobs[-1] = replace(entry.jobs[-1], **change)
    assert for_enqueue_ready(entry, SETTINGS) is None


@pytest.mark.parametrize("field", ["segment", "capacity", "closes", "bytes"])
@pytest.mark.parametrize("damage", [None, "x", "0.5"])
def test_a_damaged_field_of_the_log_costs_no_job(link, field, damage):
    add_entries(link, fan_out(b"{}", "a"))
    read(link, *(("HSET", "log:state", field, damage) if damage else ("HDEL", "log:state", field)))

    arguments = for_enqueue_ready(fan_out(b"{}", "b")[0], SETTINGS)
    assert link.run("enqueue_ready", *arguments, repeatable=False) in (1, None)
    add_entries(link, fan_out(b"{}", "a"))

    assert read(link, "LLEN", "queue:a") == 2
