"""A quiet process sends its fetch behind its wait, while its other threads go on talking to Redis."""

import time
from contextlib import closing

import pytest

from tests.support.fetching import Process
from tests.support.storage import read


@pytest.fixture
def process(redis_server):
    with closing(Process(redis_server)) as process:
        yield process


def test_opening_the_lease_again_just_before_the_wait_is_sent_strands_no_job(process):
    process.become_quiet()

    def open_again():
        process.stuck.described = []
        process.fetcher.exchange()

    process.before_sending.append(open_again)
    process.wait(process.add_job)
    process.fetcher.exchange()

    [known] = process.work.unfinished()
    assert read(process.link, "SMEMBERS", "lease:one") == [known.id.encode()]


def test_no_job_starts_under_rules_that_changed_during_the_wait(process):
    process.become_quiet()

    process.wait(lambda: (process.change_rules(), process.add_job()))

    assert not process.work.unfinished()
    assert read(process.link, "SMEMBERS", "lease:one") == []


def test_the_wait_does_not_count_as_time_that_a_job_has_lain_in_the_process(process):
    process.become_quiet()
    began = time.monotonic()
    process.wait(process.add_job, after=0.05)
    process.fetcher.exchange()
    [delivery] = process.work.unfinished()

    assert delivery.fetched_at >= process.added_at or time.monotonic() - began > 1


def test_no_fetch_waits_in_one_shard_since_a_job_of_another_may_come_to_keep_the_gil(process):
    process.has_one_server = False
    process.become_quiet()

    assert not process.wait(process.add_job)
