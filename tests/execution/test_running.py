"""Concurrency, recycling, probes and flags."""

import os
import signal
from http.client import HTTPConnection

import pytest

from tests.support.commands import invoke
from tests.support.faults import children, is_running, job, rigged
from tests.support.servers import RedisServer, free_port


def test_one_process_runs_1000_async_jobs_at_once_and_no_more(rig):
    rig.worker()
    rig.send_all([job("Async", "together", "meet", 1000) for _ in range(1100)])
    rig.reached("together", "end", 1000)
    rig.reached("together", "start", 1100)
    running = peak = 0
    for row in rig.records():
        running += 1 if row["step"] == "start" else -1
        peak = max(peak, running)
    assert peak == 1000


def test_an_idle_worker_acks_without_waiting_for_its_next_poll(rig, redis_server):
    def polls():
        return redis_server.client.info("commandstats").get("cmdstat_blpop", {"calls": 0})["calls"]

    rig.worker()
    acked_within_one_poll = 0
    for n in range(1, 11):
        rig.send("Plain", "job", "wait", n)
        rig.reached("job", "start", n)
        rig.wait_for(lambda: redis_server.client.info("clients")["blocked_clients"])
        before = polls()
        rig.open(n)
        rig.wait_until_drained()
        acked_within_one_poll += polls() == before
    assert acked_within_one_poll >= 3


def test_jobs_prefetched_behind_a_slow_one_are_handed_back(rig):
    quick = [job("Plain", "quick") for _ in range(300)]
    rig.send_all([*quick, job("Plain", "slow", "wait", "never"), *(job("Plain", "behind") for _ in quick)])
    rig.worker("--threads", 1)
    rig.reached("slow", "start")
    rig.wait_for(lambda: rig.held() == 1)
    assert rig.state().queues[0].ready == 300


def test_a_handler_can_terminate_a_process_that_it_forked(rig):
    rig.worker()
    rig.send("Plain", "job", "terminate_a_fork")
    assert len(rig.reached("job", "end")) == 1


def test_a_process_is_recycled_by_job_count_and_by_memory(rig):
    worker = rig.worker("--max-jobs", 10, "--max-memory", 250, "--threads", 1)
    rig.send_all([job("Plain", "counted") for _ in range(15)])
    first, second = (row["pid"] for row in rig.reached("counted", "end", 15)[9:11])
    assert [len(rig.records(step="end", pid=pid)) for pid in (first, second)] == [10, 5]

    rig.send("Plain", "large", "grow", 250)
    worker.wait_for_output("it has used").wait_for_output("Ready:", 3)
    rig.wait_for(lambda: not is_running(first) and not is_running(second))
    rig.wait_until_drained()
    assert len(rig.records(step="start")) == 16
    assert "died" not in worker.output


def test_probes_follow_redis_the_processes_and_shutdown(tmp_path):
    port = free_port()

    def status(path):
        connection = HTTPConnection("127.0.0.1", port, timeout=20)
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status

    with RedisServer(maxmemory_policy="allkeys-lru") as server, rigged(tmp_path, server.url) as rig:
        worker = rig.worker("--probe", port)
        rig.wait_for(lambda: status("/ready") == 200)
        assert (status("/live"), status("/other")) == (200, 404)
        worker.wait_for_output("Redis evicts keys").wait_for_output("Redis is not persistent")
        assert "cannot listen" in rig.cli("worker", "--probe", port, check=False).stderr

        server.kill()
        rig.wait_for(lambda: status("/ready") == 503)
        assert status("/live") == 200
        server.start()
        rig.wait_for(lambda: status("/ready") == 200)

        rig.open("broken_release")
        os.kill(children(worker)[0], signal.SIGKILL)
        rig.wait_for(lambda: status("/ready") == 503)
        rig.wait_for(lambda: status("/live") == 503, "five failed starts", timeout=60)
        assert worker.stop() == 0


@pytest.mark.parametrize(
    "arguments",
    [
        "--threads 0",
        "--shutdown-timeout nan",
        "--shutdown-timeout -1",
        "--unresponsive-after inf",
        "--queues a/b",
        "myapp",
    ],
)
def test_a_bad_flag_is_refused_by_name(arguments, unconfigured):
    result = invoke("worker", *arguments.split())
    assert result.exit_code == 2
    assert arguments.split()[-1] in result.output
