"""Deduplication never loses the latest request."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from eventstore import ApplicationWorker, EventStore
from eventstore.testing import idempotent_worker
from tests.support.apps import app, most_at_once
from tests.support.servers import leftover_keys

MODES = {
    "until_executing": {"deduplicate": "until_executing"},
    "until_executed": {"deduplicate": "until_executed"},
    "rerun": {"deduplicate": "until_executed", "rerun_if_deduplicated": True},
}
ONE_KEY = {"deduplication_key": lambda self, value: "one"}
ORDERED = {"ordering_key": lambda self, value: "one"}


@pytest.fixture(params=MODES.values(), ids=MODES)
def define(request, unconfigured, event_store):
    def define(then=lambda worker, value: None, **attributes):
        def perform(self, value):
            type(self).seen.append(value)
            then(self, value)

        body = {"idempotent": True, "perform": perform, "seen": [], **request.param, **attributes}
        worker = type("Switch", (ApplicationWorker,), body)
        EventStore.configure([])
        return worker

    return define


def test_only_the_last_job_of_an_ordering_key_can_be_a_duplicate(define, event_store):
    switch = define(**ORDERED)
    switch.bulk_perform_async([("on",), ("off",)])
    assert switch.perform_async("on") == switch.perform_async("on")
    event_store.drain()
    assert switch.seen == ["on", "off", "on"]


@pytest.mark.parametrize("ordered", [{}, ORDERED])
@pytest.mark.parametrize("size", [1, 2_000, 200_000])
def test_a_waiting_job_takes_the_newest_arguments(define, event_store, ordered, size):
    switch = define(**ONE_KEY, **ordered)
    first = switch.perform_in(10, "a" * size)
    assert switch.bulk_perform_async([("b",), ("c" * size,)]) == [first, first]
    event_store.advance(10)
    event_store.drain()
    assert (switch.seen, event_store.jobs) == (["c" * size], [])


@pytest.mark.parametrize("ordered", [{}, ORDERED])
def test_what_a_job_queues_for_itself_runs(define, event_store, ordered):
    switch = define(lambda worker, value: len(worker.seen) < 3 and worker.perform_in(60, value), **ordered)
    switch.perform_async("poll")
    for runs in (1, 2, 3, 3):
        event_store.drain()
        assert switch.seen == ["poll"] * runs
        event_store.advance(60)


def test_new_arguments_do_not_wait_for_the_retry_of_old_ones(define, event_store):
    switch = define(lambda worker, value: 1 / value, **ONE_KEY)
    switch.perform_async(0)
    event_store.drain(raise_errors=False)
    switch.perform_async(1)
    event_store.drain(raise_errors=False)
    assert (switch.seen, event_store.jobs) == ([0, 1], [])


@pytest.mark.parametrize("requests", [[1], [0, 1]])
def test_a_job_that_fails_after_newer_arguments_came_is_not_retried(define, event_store, requests):
    class Elsewhere(ApplicationWorker):
        def perform(self):
            switch.bulk_perform_async([(value,) for value in requests])

    switch = define(lambda worker, value: value or (idempotent_worker(Elsewhere), 1 / 0), **ONE_KEY)
    switch.perform_async(0)
    event_store.drain(raise_errors=False)
    assert (switch.seen, event_store.jobs) == ([0, 1], [])


def test_a_retry_that_is_already_due_gives_way_to_newer_arguments(define, event_store):
    class Other(ApplicationWorker):
        def perform(self):
            raise KeyboardInterrupt

    switch = define(lambda worker, value: 1 / value, **ONE_KEY)
    switch.perform_async(0)
    event_store.drain(raise_errors=False)
    Other.perform_async()
    event_store.advance(60)
    with pytest.raises(KeyboardInterrupt):
        event_store.drain()  # It hands the retry back to its queue.
    switch.perform_async(1)
    event_store.drain()
    assert switch.seen == [0, 1]


def test_what_a_job_queues_for_itself_from_a_thread_runs(define, event_store):
    def again(worker, value):
        if len(worker.seen) < 2:
            with ThreadPoolExecutor() as pool:
                pool.submit(worker.perform_async, value).result()

    switch = define(again)
    switch.perform_async("poll")
    event_store.drain()
    assert switch.seen == ["poll"] * 2


@pytest.mark.parametrize(
    ("first", "second", "due"), [(3, 3600, 3600), (0, 3600, 3600), (3600, 0, 0), (60, 60, 59)]
)
def test_new_arguments_run_at_their_own_time_unless_the_delay_is_the_same(
    define, event_store, first, second, due
):
    switch = define(**ONE_KEY)
    switch.perform_in(first, "old")
    event_store.advance(1)
    switch.perform_in(second, "new")
    if due:
        event_store.advance(due - 1)
        event_store.drain()
        assert switch.seen == []
        event_store.advance(1)
    event_store.drain()
    assert (switch.seen, event_store.jobs) == (["new"], [])


BURST = """
    class Index(Subscriber):
        deduplicate = "until_executed"

        def deduplication_key(self, event):
            return "one"

        def handle_event(self, event):
            record(started=event.data["n"])
            timed(lambda: wait_until_open("go"), n=event.data["n"], size=len(event.data["text"]))
            if event.data.get("fail"):
                raise ValueError

    EventStore.configure(subscribing(Index))

    def send(*numbers, **data):
        for n in numbers:
            EventStore.publish(Ping(data={"n": n, "text": "x" * 2000, **data}, id=f"event-{n}"))
"""


@pytest.mark.parametrize("fail", [False, True])
def test_a_burst_before_and_during_a_run_ends_with_its_last_event(project, redis_server, fail):
    project.write(app(BURST))
    project.python(f"send(1, 2, 3, fail={fail})")
    worker = project.worker()
    project.wait_for_records(1, started=3)
    project.python(f"send(3, fail={fail}); send(4, 5, 6)")
    project.open("go")
    project.wait_for_records(1, n=6)
    worker.stop()
    runs = project.records(size=2000)
    assert ([run["n"] for run in runs], most_at_once(runs)) == ([3, 6], 1)
    assert leftover_keys(redis_server) == []

    def state(n):
        return json.loads(project.ask("explain", f"event-{n}", "--json").stdout)["deliveries"][0]["state"]

    assert [state(n) for n in (1, 3, 5, 6)] == [
        "deduplicated",
        "deduplicated" if fail else "done",
        "deduplicated",
        "done",
    ]


def test_a_replay_does_not_take_the_place_of_a_live_event(project):
    project.write(app(BURST))
    project.python("send(1, 2, 3)")
    project.ask("replay", "--to", "Index", "--force", "--yes")
    project.open("go")
    project.worker()
    assert project.wait_for_records(1, size=2000)[0]["n"] == 3


def test_a_running_job_is_not_taken_over_in_the_deploy_that_adds_deduplicate(project):
    project.write(app(BURST.replace('"until_executed"', 'os.environ.get("MODE")')))
    project.worker()
    project.python("send(1)", env={"MODE": "until_executing"})
    project.wait_for_records(1, started=1)
    project.python("send(2)", env={"MODE": "until_executing"})
    project.wait_for_records(1, started=2)


def test_order_holds_across_a_rename(project):
    source = """
        class Switch(ApplicationWorker):
            worker_name, *previous_names = os.environ["NAMES"].split()

            def ordering_key(self, value):
                return "one"

            def perform(self, value):
                record(value=value)

        EventStore.configure([])
    """
    project.write(app(source))
    project.python("Switch.perform_in(1, 'on')", env={"NAMES": "old"})
    project.python("Switch.perform_async('off')", env={"NAMES": "new old"})
    assert json.loads(project.cli("status", "--json", env={"NAMES": "new old"}).stdout)["waiting"] == 1
    project.worker(env={"NAMES": "new old"})
    assert [row["value"] for row in project.wait_for_records(2)] == ["on", "off"]
