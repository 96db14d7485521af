"""Signals."""

import signal

import pytest

from eventstore import CloudEvent, Subscriber
from tests.support.apps import app
from tests.support.faults import RunningGroup, children, is_running, job
from tests.support.kit import Lease
from tests.support.servers import leftover_keys
from tests.support.storage import open_lease, take


def test_sigterm_amid_1000_events_then_a_restart_handles_each_once(rig, redis_server):
    rig.python("""
        for n in range(1000):
            EventStore.publish(happened(f"{n:04}", *(["wait", "go"] if n >= 500 else [])))
    """)
    first = rig.worker()
    rig.wait_for_records(508, step="start")
    first.process.terminate()
    first.wait_for_output("Stopping")
    rig.wait_for(lambda: rig.held() == 8, "prefetched jobs to be handed back")
    rig.open("go")
    assert first.process.wait(30) == 0

    second = rig.worker()
    rig.wait_until_drained()
    assert second.stop() == 0
    assert rig.names("start") == rig.names("end") == [f"{n:04}" for n in range(1000)]
    assert rig.records(pid=children(second)[0])
    assert leftover_keys(redis_server) == []


def test_a_job_is_dead_after_three_shutdowns_and_a_group_keeps_only_unfinished_events(rig):
    rig.python("""
        failed = happened("failed", "fail", "PermanentError")
        EventStore.publish_group([happened("done"), failed, happened("cut", "wait", "go"), happened("next")])
    """)
    endless = rig.send_all([job("Plain", "thread", "wait", "never"), job("Async", "task", "rest", "never")])
    for run in (1, 2, 3):
        worker = rig.worker("--shutdown-timeout", 0.1)
        for name in ("thread", "task", "cut"):
            rig.reached(name, "start", run)
        if run == 3:
            rig.open("go")
            rig.wait_for(lambda: rig.held() == 2, "the group to finish")
        assert worker.stop() == 0
        assert rig.state().processes == []

    assert [len(rig.steps(name, "start")) for name in ("done", "failed", "cut", "next")] == [1, 1, 3, 1]
    dead = {record.id: record for record in rig.dead()}
    for job_id in endless:
        record = dead.pop(job_id)
        assert (record.failure.type, record.header.failures) == ("Interrupted", 0)
    assert [record.failure.type for record in dead.values()] == ["PermanentError"]


def test_a_group_that_ends_just_as_it_is_cut_off_is_not_acked_as_done():
    class Counted(CloudEvent):
        event_category = "faults"
        event_type = "counted"
        data_schema = {"type": "object"}

    class CutOff(Subscriber):
        def handle_event(self, event):
            if event.data["n"] == 1:
                group.cut_off()

    lines = [Counted(data={"n": n}).to_json() for n in range(3)]
    group = RunningGroup(CutOff, lines)
    assert group.run() == [("Interrupt", [1, 2])]


@pytest.mark.parametrize(
    ("ordering_key", "failing", "expected"),
    [
        ("key", 2, [("Retry", [2])]),
        ("key", 1, [("Retry", [1, 2])]),
        (None, 2, [("Retry", [2])]),
        (None, 1, [("Interrupt", [2]), ("Retry", [1])]),
    ],
)
def test_a_group_that_is_cut_off_while_an_event_fails_keeps_each_event_once(ordering_key, failing, expected):
    class Tried(CloudEvent):
        event_category = "faults"
        event_type = "tried"
        data_schema = {"type": "object"}

    class Failing(Subscriber):
        def handle_event(self, event):
            if event.data["n"] == failing:
                raise ValueError

    lines = [Tried(data={"n": n}).to_json() for n in range(3)]
    group = RunningGroup(Failing, lines, ordering_key)
    assert group.run(on_error=lambda error, job: group.cut_off()) == expected


def test_ctrl_c_waits_for_jobs_and_a_second_one_does_not(rig):
    worker = rig.worker("--shutdown-timeout", 1000)
    rig.send_all([job("Plain", "short", "wait", "go"), job("Plain", "long", "wait", "never")])
    rig.wait_for_records(2, step="start")
    worker.signal_all(signal.SIGINT)
    worker.wait_for_output("Stopping")
    rig.open("go")
    rig.wait_for(lambda: rig.held() == 1)
    worker.signal_all(signal.SIGINT)
    assert worker.process.wait(30) == 0
    [queue] = rig.state().queues
    assert (queue.ready, rig.names("end")) == (1, ["short"])


def test_an_orphan_keeps_the_job_that_it_cuts_off_until_its_lease_expires(rig):
    worker = rig.worker("--processes", 2, "--shutdown-timeout", 0.1).wait_for_output("Ready:", 2)
    rig.send("Plain", "job", "wait", "never")
    rig.reached("job", "start")
    worker.process.kill()
    rig.wait_for(lambda: not any(map(is_running, children(worker))), "the orphans to leave")
    state = rig.state()
    assert ([process.running for process in state.processes], state.queues) == ([1], [])

    rig.expire_leases()
    Lease(rig.link, state.processes[0].id).release("expired")
    [(ticket, _)] = take(open_lease(rig.link)).values()
    assert (ticket.interruptions, ticket.suspect) == (1, False)


def test_a_stuck_group_that_is_cut_off_during_its_error_hook_keeps_its_slot(rig):
    rig.write(
        app("""
        class Stuck(Subscriber):
            concurrency_limit, time_limit, retries = 1, 0.5, 0
            def handle_event(self, event):
                if event.data["n"]:
                    time.sleep(600)

        def on_error(error, job):
            record(step="hook")
            wait_until_open("never")

        EventStore.configure(subscribing(Stuck), on_error=on_error)
    """)
    )
    worker = rig.worker("--shutdown-timeout", 0)
    rig.python("EventStore.publish_group([Ping(data={'n': n}) for n in (0, 1)])")
    [hook] = rig.wait_for_records(1, step="hook")
    worker.process.kill()
    rig.wait_for(lambda: not is_running(hook["pid"]), "the orphan to leave")
    assert (rig.held(), rig.dead()) == (1, [])

    rig.expire_leases()
    Lease(rig.link, rig.state().processes[0].id).release("expired")
    assert [record.failure.type for record in rig.dead()] == ["TimeLimitExceeded"]
