"""What follows from a handler's error. One worker serves the whole file."""

import random
from uuid import uuid4

import pytest

from eventstore import ApplicationWorker
from tests.support.faults import children, job, ps, rigged
from tests.support.internals import default_backoff_ms
from tests.support.kit import DeadSet
from tests.support.servers import RedisServer

sync_and_async = pytest.mark.parametrize("kind", ["Plain", "Async"])


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with RedisServer() as server, rigged(tmp_path_factory.mktemp("retries"), server.url) as rig:
        rig.running = rig.worker("--threads", 1, "--verbose")
        yield rig


@pytest.fixture
def name():
    return uuid4().hex


def column(rows, field):
    return [row[field] for row in rows]


def test_the_default_schedule_takes_about_three_weeks_and_has_jitter():
    random.seed(1)
    schedules = [[default_backoff_ms(n + 1) for n in range(ApplicationWorker.retries)] for _ in range(50)]
    assert all(20 < sum(waits) / 86_400_000 < 22 for waits in schedules)
    assert all(len(set(waits)) > 45 for waits in zip(*schedules, strict=True))


def test_a_job_is_retried_25_times_and_then_kept_with_its_error(rig, name):
    job_id = rig.send("Plain", name, "fail")
    for attempt in range(1, 26):
        rig.reached(name, "on_error", attempt)
        rig.wait_for(lambda: rig.state().scheduled)
        rig.advance(5 * 86_400)
        rig.send("Plain", "wakes the worker")

    record = rig.wait_until_dead(job_id)
    assert column(rig.steps(name, "start"), "attempt") == list(range(1, 27))
    assert (record.header.failures, record.failure.type) == (26, "ValueError")
    body, traceback = DeadSet(rig.link).details(record)
    assert name.encode() in body
    assert "in fail" in traceback


@sync_and_async
def test_retry_error_retries_without_a_report(rig, name, kind):
    job_id = rig.send(f"Quick{kind}", name, "fail", "RetryError", 2)
    rig.reached(name, "end")
    assert column(rig.steps(name, "start"), "attempt") == [1, 2, 3]
    assert not rig.steps(name, "on_error")
    assert not [line for line in rig.running.output.splitlines() if job_id in line and "ERROR" in line]


@sync_and_async
def test_hooks_that_raise_lose_nothing(rig, name, kind):
    job_id = rig.send(f"BadHooks{kind}", name, "fail")
    assert rig.wait_for(lambda: rig.state().scheduled) == 1
    rig.advance(30)
    rig.send("Plain", "wakes the worker")
    record = rig.wait_until_dead(job_id)
    assert (record.failure.type, record.header.failures) == ("ValueError", 2)
    for hook in ("retry_in", "on_error", "retries_exhausted"):
        assert f"{hook} raised for app.BadHooks{kind} job {job_id}" in rig.running.output


@pytest.mark.parametrize("kind", ["Plain", "Async", "Hidden"])
@pytest.mark.parametrize(
    "error",
    ["SystemExit", "KeyboardInterrupt", "GeneratorExit", "CancelledError", "Unprintable", "Frozen", "Falsy"],
)
def test_an_awkward_exception_is_an_ordinary_failure(rig, name, kind, error):
    record = rig.wait_until_dead(rig.send(f"Quick{kind}", name, "fail", error))
    assert (record.failure.type, record.header.failures) == (error, 3)
    assert set(column(rig.steps(name, "start"), "pid")) == {children(rig.running)[0]}


def test_a_failure_does_not_end_a_task_that_its_error_passed_through(rig, name):
    rig.wait_until_dead(rig.send("OnceAsync", name, "fail_by_way_of_a_shared_task"))
    rig.open("reader")
    assert len(rig.reached("reader", "end")) == 1


def test_only_the_failed_event_of_a_group_is_retried_and_its_data_is_intact(rig):
    # The handler empties each event's data, and needs it on every attempt.
    rig.python("""
        failing = [happened("b", "fail", "ValueError", 2), happened("d", "fail", "PermanentError")]
        EventStore.publish_group([happened("a"), failing[0], happened("c"), failing[1], happened("e")])
    """)
    rig.wait_until_drained()
    attempts = {name: column(rig.steps(name, "start"), "attempt") for name in "abcde"}
    assert attempts == {"a": [1], "b": [1, 2, 3], "c": [1], "d": [1], "e": [1]}
    [dead] = [record for record in rig.dead() if record.header.worker == "app.Listener"]
    [line] = DeadSet(rig.link).details(dead)[0].splitlines()
    assert b'"name":"d"' in line


def test_garbage_between_two_good_jobs_is_kept_in_the_dead_set(rig, name):
    rig.send("Plain", name, "wait", name)
    rig.reached(name, "start")
    rig.send("Plain", f"{name} before")
    damaged = rig.send("Plain", "damaged")
    rig.link.command("HSET", rig.link.key("jobs"), damaged, b"\xff\x00 not a ticket")
    unreadable = job("Plain", "unreadable")
    unreadable.body = type(unreadable.body)(b'{"args": [')
    rig.send_all([unreadable])
    rig.link.command("RPUSH", rig.link.key(f"queue:{unreadable.header.queue}"), b"\xfe stray")
    rig.send("Plain", f"{name} after")
    rig.open(name)

    rig.wait_until_drained()
    assert len(rig.steps(f"{name} before", "end")) == len(rig.steps(f"{name} after", "end")) == 1
    garbage = [record for record in rig.dead() if record.failure.type == "UnreadableJob"]
    bodies = {DeadSet(rig.link).details(record)[0] for record in garbage}
    assert bodies == {b"\xff\x00 not a ticket", b'{"args": [', b"\xfe stray"}


@pytest.mark.parametrize(
    ("kind", "action"),
    [("Plain", "fail_holding_10_mb"), ("Async", "fail_holding_10_mb"), ("Async", "fail_in_a_task_group")],
)
def test_memory_levels_off_when_each_failure_holds_10_mb(rig, name, kind, action):
    def megabytes_after(failures):
        for _ in range(failures // 5):
            rig.send_all([job(f"Once{kind}", name, action) for _ in range(5)])
            rig.wait_until_drained()
        return int(ps(children(rig.running)[0], "rss")) / 1024

    warm = megabytes_after(10)
    assert megabytes_after(40) - warm < 120
    assert len(rig.steps(name, "exhausted")) == 50


def test_logs_hold_no_payload(rig):
    secret = "4111-1111-1111-1111"
    rig.python(f"""
        EventStore.publish(happened({secret!r}, "fail", "ValueError", 1))
        for worker in VARIANTS[:2]:
            worker.perform_async({secret!r}, "fail")
    """)
    rig.wait_until_drained()
    assert len(rig.steps(secret, "start")) == 8
    assert "app.Listener job" in rig.running.output
    assert secret not in rig.running.output
