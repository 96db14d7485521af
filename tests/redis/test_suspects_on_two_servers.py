"""A suspect that has finished must not be blamed for the crash of the next, which another server gives."""

from contextlib import closing

import pytest

from eventstore import EventStoreError
from tests.support.fetching import Process
from tests.support.servers import RedisServer
from tests.support.stored import listen, put


def with_a_suspect(server, name, work=None):
    process = Process(server, lease=name, work=work, role="suspects")
    put(process.link)
    crashed = listen(process.link, "default", id="crashed")
    crashed.fetch(["default"], 1)
    crashed.release("crashed")
    return process


@pytest.fixture
def fetchers(redis_server):
    """The first one's suspect has just finished."""
    with (
        RedisServer() as own_server,
        closing(with_a_suspect(own_server, "first")) as first,
        closing(with_a_suspect(redis_server, "second", first.work)) as second,
    ):
        first.fetcher.exchange()
        first.fetcher.apply(first.work.take(0))
        yield first, second


def test_the_next_suspect_is_fetched_only_when_the_last_is_acked(fetchers):
    first, second = fetchers

    second.fetcher.exchange()
    assert not second.work.unfinished()

    first.fetcher.exchange()
    second.fetcher.exchange()
    assert len(second.work.unfinished()) == 1


def test_a_server_that_cannot_take_the_ack_does_not_stop_the_others(fetchers):
    first, second = fetchers
    first.server.kill()

    with pytest.raises(EventStoreError):
        first.fetcher.exchange()
    second.fetcher.exchange()

    assert len(second.work.unfinished()) == 1
