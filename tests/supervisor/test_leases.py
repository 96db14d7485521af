"""Processes that die, freeze or stall while they hold jobs."""

import os
import signal

import pytest
from msgspec.structs import replace

from tests.support.faults import QUEUE, children, is_running, job, ps
from tests.support.internals import Keeper
from tests.support.kit import LIFETIME_MS, Lease
from tests.support.servers import leftover_keys


def test_the_jobs_of_a_dead_host_run_elsewhere_whatever_the_clocks_say(rig):
    skewed = "import os, time\nreal = time.time\ntime.time = lambda: real() + int(os.environ['SKEW'])\n"
    skewed += "time.time_ns = lambda: int(time.time() * 1e9)\n"
    rig.write(skewed + (rig.folder / "app.py").read_text())
    doomed = rig.worker(env={"SKEW": "-86400"})
    rig.send("Plain", "job", "wait", "go")
    rig.reached("job", "start")
    other = rig.worker(env={"SKEW": "86400"})
    [(lease, expiry), _] = rig.wait_for(lambda: len(leases(rig)) == 2 and sorted(leases(rig).items()))
    assert 0 < expiry - rig.state().now_ms <= LIFETIME_MS
    rig.wait_for(lambda: leases(rig)[lease] > expiry + 3000, "three seconds of renewals")
    assert len(rig.steps("job", "start")) == 1

    doomed.kill()
    rig.expire_leases()
    again = rig.reached("job", "start", 2)[1]
    assert (again["pid"], again["attempt"]) == (children(other)[0], 1)


def leases(rig):
    flat = rig.link.command("ZRANGE", rig.link.key("leases"), 0, -1, "WITHSCORES")
    return dict(zip(flat[::2], map(int, flat[1::2]), strict=True))


def test_a_lease_is_ended_only_when_it_stays_expired(rig):
    lease, now = Lease(rig.link, "a"), 0
    keeper = Keeper(rig.link, lambda: now)
    rig.send("Plain", "job")
    lease.open({})
    lease.fetch([QUEUE], 1)
    for now, renewed in ((0, []), (2, ["a"]), (4, []), (6.4, [])):  # noqa: B007
        rig.expire_leases()
        keeper.tick(renewed)
        assert rig.held() == 1
    now = 6.5
    keeper.tick([])
    assert (rig.held(), rig.state().queues[0].ready) == (0, 1)


def test_a_handler_that_holds_the_gil_keeps_its_lease(rig):
    rig.worker()
    rig.send("Plain", "job", "hold_gil", 1000)
    rig.reached("job", "start")
    for _ in range(3):
        rig.advance(20)
        rig.wait_for(lambda: [each.alive for each in rig.state().processes] == [True], "a renewal")
    assert rig.held() == 1
    assert len(rig.steps("job", "start")) == 1


@pytest.mark.thorough
def test_a_job_that_reaches_a_frozen_idle_process_goes_back_with_its_lease(rig, redis_server):
    [frozen] = children(rig.worker())

    def freeze_in_a_wait():
        """Only from its second wait on does an idle process send the fetch along."""
        os.kill(frozen, signal.SIGSTOP)
        rig.wait_for(lambda: "T" in ps(frozen, "stat"))
        blocked = (each for each in redis_server.client.client_list() if "b" in each["flags"])
        # Recent servers parse ahead, so the fetch is among the arguments. The wait's own are 126 bytes.
        if any(int(each["qbuf"]) or int(each["argv-mem"]) > 200 for each in blocked):
            rig.send("Plain", "job")
        if not (is_held := rig.held()):
            os.kill(frozen, signal.SIGCONT)
        return is_held

    rig.wait_for(freeze_in_a_wait)
    [successor] = children(rig.worker())
    rig.expire_leases()
    rig.wait_for_records(1, step="end", pid=successor)
    os.kill(frozen, signal.SIGCONT)
    rig.wait_until_drained()


def test_a_frozen_process_that_wakes_cannot_ack_retry_or_bury(rig):
    first = rig.worker()
    [frozen] = children(first)
    rig.send("Plain", "ack", "wait_for_own_gate")
    rig.send("Plain", "retry", "wait_for_own_gate", frozen)
    rig.send("OncePlain", "bury", "wait_for_own_gate", frozen)
    rig.wait_for_records(3, step="start")
    os.kill(frozen, signal.SIGSTOP)
    [successor] = children(rig.worker("--threads", 3))
    rig.expire_leases()
    rig.wait_for_records(3, step="start", pid=successor)

    rig.open(frozen)
    os.kill(frozen, signal.SIGCONT)
    rig.wait_for_records(2, step="on_error", pid=frozen)
    rig.reached("ack", "end")
    assert first.stop() == 0
    state = rig.state()
    assert (rig.held(), state.scheduled, state.dead, state.queues) == (3, 0, 0, [])
    assert rig.link.command("HLEN", rig.link.key("jobs")) == 3

    rig.open(successor)
    rig.wait_until_drained()
    assert len(rig.records(step="end", pid=successor)) == 3


def test_a_job_that_kills_its_process_is_dead_after_three_counted_crashes_and_others_finish(rig):
    worker = rig.worker()
    # With one interruption allowed, any blame at all would bury a bystander.
    bystanders = [job("Plain", "thread", "wait", "go"), job("Async", "task", "rest", "go")]
    for each in bystanders:
        each.header = replace(each.header, max_interruptions=1)
    *_, killer = rig.send_all([*bystanders, job("Plain", "killer", "crash", "now")])
    rig.wait_for_records(3, step="start")
    rig.open("now")
    worker.wait_for_output("(crashed)")
    rig.open("go")
    rig.send_all([job("Plain", f"later {n}") for n in range(50)])

    rig.wait_until_drained()
    [dead] = rig.dead()
    assert (dead.id, dead.failure.type, dead.header.interruptions) == (killer, "Interrupted", 3)
    assert len(rig.steps("killer", "start")) == 4
    assert len(set(rig.names("end"))) == len(rig.names("end")) == 52
    assert "(expired)" not in worker.output


def test_each_delayed_job_is_promoted_once_though_one_worker_dies_and_one_freezes(rig):
    workers = [rig.start("eventstore", "worker") for _ in range(4)]
    rig.wait_for(lambda: len(rig.state().processes) == 4)
    names = [f"{n:04}" for n in range(1000)]
    rig.send_all([job("Plain", name, "wait", "go", delay_ms=600_000 + int(name)) for name in names])
    rig.advance(600)
    rig.wait_for_records(32, step="start")
    workers[0].kill()
    workers[1].signal_all(signal.SIGSTOP)
    gone = children(workers[0]) + children(workers[1])
    rig.wait_for(lambda: not is_running(gone[0]))
    rig.open("go")
    rig.expire_leases()

    rig.wait_until_drained()
    assert rig.names("end") == names
    assert len(rig.records(step="start")) == 1000 + sum(len(rig.records(pid=pid)) for pid in gone)


def test_stock_dramatiq_recovers_from_a_crash_and_from_a_shutdown(rig, redis_server):
    command = ("dramatiq", "app", "--processes", 1, "--worker-shutdown-timeout", 200)
    crashed = rig.start(*command)
    rig.send("Plain", "job", "wait", "go")
    rig.reached("job", "start")
    crashed.kill()
    rig.expire_leases()

    second = rig.start(*command)
    rig.reached("job", "start", 2)
    assert second.stop() == 0
    state = rig.state()
    assert ([process.running for process in state.processes], state.queues) == ([1], [])
    rig.expire_leases()

    third = rig.start(*command[:4])
    rig.reached("job", "start", 3)
    third.process.terminate()
    third.wait_for_output("Shutting down")
    rig.open("go")
    assert third.process.wait(30) == 0
    assert len(rig.steps("job", "end")) == 1
    assert leftover_keys(redis_server) == []


def test_a_crowd_of_async_jobs_is_not_run_one_by_one_after_a_single_crash(rig):
    worker = rig.worker()
    rig.send_all([job("Async", "job", "rest", "go") for _ in range(100)])
    rig.reached("job", "start", 100)
    [(lease, expiry)] = leases(rig).items()
    rig.wait_for(lambda: leases(rig)[lease] > expiry + 3000, "a heartbeat that tells of the crowd")
    os.kill(children(worker)[0], signal.SIGKILL)
    rig.reached("job", "start", 200)
    assert not rig.steps("job", "end")


def test_slow_suspects_hold_up_no_other_job_and_their_processes_leave(rig):
    worker = rig.worker()
    rig.send_all([job("Plain", "slow", "wait", "go") for _ in range(3)])
    rig.reached("slow", "start", 3)
    os.kill(children(worker)[0], signal.SIGKILL)
    extra = {row["pid"] for row in rig.reached("slow", "start", 5)[3:]}
    rig.send("Plain", "urgent")
    assert rig.reached("urgent", "end")[0]["pid"] not in extra
    assert (len(extra), len(rig.steps("slow", "start"))) == (2, 5)
    rig.open("go")
    rig.reached("slow", "end", 3)
    rig.wait_for(lambda: not any(map(is_running, extra)), "the extra processes to leave")
