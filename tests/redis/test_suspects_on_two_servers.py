"""A process holds one suspect at a time over all its servers, or a crash would count against several."""

from contextlib import closing

import pytest

from eventstore import EventStoreError
from tests.support.fetching import Process
from tests.support.servers import RedisServer
from tests.support.storage import read
from tests.support.stored import listen, put


def with_a_suspect(server, name, work=None):
    process = Process(server, lease=name, work=work, role="suspects")
    process.has_one_server = False
    process.fetcher.exchange()
    put(process.link)
    crashed = listen(process.link, "default", id="crashed")
    crashed.fetch(["default"], 1)
    crashed.release("crashed")
    return process


@pytest.fixture
def processes(redis_server):
    with (
        RedisServer() as own_server,
        closing(with_a_suspect(own_server, "first")) as first,
        closing(with_a_suspect(redis_server, "second", first.work)) as second,
    ):
        yield first, second


def finish_a_suspect(process):
    process.fetcher.exchange()
    process.fetcher.apply(process.work.take(0))


def test_two_servers_are_not_asked_for_a_suspect_at_once(processes):
    first, second = processes

    first.before_sending.append(second.fetcher.exchange)
    first.fetcher.exchange()

    assert (read(first.link, "SCARD", "lease:first"), read(second.link, "SCARD", "lease:second")) == (1, 0)


def test_the_next_suspect_is_fetched_only_when_the_last_is_acked(processes):
    first, second = processes
    finish_a_suspect(first)

    second.fetcher.exchange()
    assert not second.work.unfinished()

    first.fetcher.exchange()
    second.fetcher.exchange()
    assert len(second.work.unfinished()) == 1


@pytest.mark.parametrize("call", ["the ack", "a renewal"])
def test_a_server_that_fails_before_it_has_the_ack_does_not_stop_the_others(processes, call):
    first, second = processes
    finish_a_suspect(first)
    first.server.kill()

    with pytest.raises(EventStoreError) as raised:
        first.fetcher.exchange() if call == "the ack" else first.link.run("renew", 1)
    if call == "a renewal":
        first.fetcher.note_trouble(raised.value)  # As the maintainer does, which then skips the ack.
    second.fetcher.exchange()

    assert len(second.work.unfinished()) == 1
