"""A Redis that restarts, forgets, fills up or refuses."""

import signal

import pytest

from eventstore import PublishError
from tests.support.faults import job, rigged
from tests.support.servers import RedisServer


@pytest.fixture
def server():
    with RedisServer(appendonly="yes", appendfsync="always") as server:
        yield server


@pytest.fixture
def rig(tmp_path, server):
    with rigged(tmp_path, server.url) as rig:
        yield rig


def test_work_goes_on_after_a_script_flush_cut_connections_a_stall_and_a_restart(rig, server):
    worker = rig.worker()

    def restart(finish_jobs):
        server.kill()
        finish_jobs()
        with pytest.raises(PublishError, match="Nothing was queued"):
            rig.send("Plain", "refused")
        server.start()

    def stall(finish_jobs):
        errors = worker.output.count("Retrying until it works")
        server.process.send_signal(signal.SIGSTOP)
        finish_jobs()
        worker.wait_for_output("Retrying until it works", errors + 1)
        server.process.send_signal(signal.SIGCONT)

    faults = {
        "flush": lambda finish_jobs: (server.client.script_flush(), finish_jobs()),
        "cut": lambda finish_jobs: (server.client.client_kill_filter(_type="normal"), finish_jobs()),
        "stall": stall,
        "restart": restart,
    }
    for name, fault in faults.items():
        rig.send_all([job("Plain", name, "wait", name) for _ in range(20)])
        rig.reached(name, "start", 8)
        fault(lambda name=name: (rig.open(name), rig.reached(name, "end", 8)))
        rig.wait_until_drained()
        assert len(rig.steps(name, "start")) == 20, name
    assert "died" not in worker.output


def test_a_job_whose_ack_redis_forgot_is_not_left_held(tmp_path):
    with RedisServer() as server, rigged(tmp_path, server.url) as rig:
        worker = rig.worker("--threads", 1)
        rig.send_all([job("Plain", "forgotten", "wait", "go"), job("Plain", "busy", "wait", "never")])
        rig.reached("forgotten", "start")
        server.client.save()
        rig.open("go")
        rig.reached("busy", "start")
        # The worker is busy and makes no call during the outage, so it sees no error.
        worker.signal_all(signal.SIGSTOP)
        server.kill()
        server.start()
        worker.signal_all(signal.SIGCONT)
        rig.wait_for(lambda: rig.held() == 0, "the job to be handed back")
        assert rig.state().queues[0].ready == 2


def test_a_retry_that_redis_refuses_is_recorded_once_it_can_be(rig, server):
    worker = rig.worker()
    rig.send("QuickPlain", "job", "wait_then_fail", "go")
    rig.reached("job", "start")
    server.client.execute_command("ACL", "SETUSER", "default", "-zadd")
    rig.open("go")
    rig.reached("job", "on_error")
    worker.wait_for_output("refused the call")
    assert rig.held() == 1
    server.client.execute_command("ACL", "SETUSER", "default", "+zadd")
    rig.wait_until_drained()
    assert [row["attempt"] for row in rig.steps("job", "start")] == [1, 2]


def test_a_full_redis_refuses_publishes_but_drains_and_records_failures(rig, server):
    rig.send_all([job("QuickPlain", "flaky", "fail", "ValueError", 1) for _ in range(20)])
    doomed = rig.send("OncePlain", "doomed", "fail")
    server.client.config_set("maxmemory", 1)
    with pytest.raises(PublishError, match=r"maxmemory.*Nothing was queued"):
        rig.send("Plain", "refused")

    worker = rig.worker()
    rig.wait_until_drained()
    assert rig.names("end") == ["flaky"] * 20
    assert [record.id for record in rig.dead()] == [doomed]
    assert worker.stop() == 0
    assert rig.state().processes == []


def test_parent_and_child_publish_side_by_side_after_a_fork(rig, server):
    rig.python("""
        def publish(name):
            for n in range(100):
                EventStore.publish(happened(name))
            asyncio.run(EventStore.apublish(happened(name)))

        publish("before")
        if pid := os.fork():
            publish("parent")
            assert os.waitpid(pid, 0)[1] == 0
            publish("after")
        else:
            publish("child")
    """)
    assert rig.state().queues[0].ready == 404


def test_a_publish_that_no_replica_confirmed_has_an_unknown_outcome(rig, server):
    with pytest.raises(PublishError, match="0 of 1 replicas") as unconfirmed:
        rig.send_all([job("Plain", "job")], wait_for_replicas=1)
    server.client.execute_command("ACL", "SETUSER", "default", "-wait")
    with pytest.raises(PublishError, match="refused") as refused:
        rig.send_all([job("Plain", "job")], wait_for_replicas=1)
    assert unconfirmed.value.outcome_unknown
    assert refused.value.outcome_unknown
    assert rig.state().queues[0].ready == 2
