"""What a large backlog costs."""

import time
from contextlib import closing

import psutil
from msgspec.structs import replace

from benchmarks.harness import percentile, require, section
from tests.support.kit import DeadSet, advance_clock, nack, share
from tests.support.storage import FAILURE, HOUR, add, job, keys, link_to, open_lease, take

_DELAYED = "benchmarks.apps.delayed"
_BODY = b"x" * 600
_SLOWEST = "Slowest Redis call, ms"


@section(rounds=3)
def delay(bench):
    """Lateness of a job delayed by 1 s"""
    probes = bench.size(500, least=20)
    for full in (0, 1_000_000):
        later, row = bench.size(full, least=0), f"{full:,} scheduled"
        with bench.trial() as trial, closing(link_to(bench.server)) as link:
            for start in range(0, later, 1_000):
                add(link, *(job(_BODY, delay_ms=HOUR + n) for n in range(start, min(start + 1_000, later))))
            worker = trial.worker("--app", _DELAYED)
            trial.call(_DELAYED, f"probe({probes})")
            late = trial.results(probes)
            require(bench.client.zcard("eventstore:scheduled") == later, "the backlog did not stay scheduled")
            processes = psutil.Process(worker.process.pid).children()
            yield row, "p50, ms", percentile(late, 50)
            yield row, "p99, ms", percentile(late, 99)
            yield row, "Worst, ms", max(late)
            yield row, "Worker's memory, MB", max(each.memory_info().rss for each in processes) / 1e6


@section(rounds=1)
def chores(bench):
    """Chores, on a queue of 100,000 where every second job is one worker's"""
    count = bench.size(100_000)
    with bench.trial() as trial, closing(link_to(bench.server)) as link:
        jobs = [job(_BODY) for _ in range(count)]
        for each in jobs[::2]:
            each.header = replace(each.header, worker="Doomed")
        add(link, *jobs)
        for chore in (("queues", "migrate", "default", "new"), ("jobs", "remove", "Doomed")):
            with bench.slow_log() as slowest:
                row, began = f"`{chore[0]} {chore[1]}`", time.monotonic()
                trial.cli(*chore, "--url", bench.server.url, env={"EVENTSTORE_APP": ""})
                yield row, "Seconds", time.monotonic() - began
                yield row, _SLOWEST, slowest()
        require(bench.client.llen("eventstore:queue:new") == count // 2, "the wrong number of jobs is left")


@section(rounds=1)
def stalls(bench):
    """50,000 jobs at once"""
    count = bench.size(50_000)
    with bench.trial(), closing(link_to(bench.server)) as link, bench.slow_log() as slowest:
        ids = add(link, *(job(_BODY, delay_ms=HOUR) for _ in range(count)))
        yield "Scheduled", _SLOWEST, slowest()
        advance_clock(link, 2 * HOUR)
        lease = open_lease(link)
        require(_take_all(lease) == count, "not every due job was fetched")
        yield "Due", _SLOWEST, slowest()
        advance_clock(link, HOUR)
        lease.release("expired")
        lease = open_lease(link)
        require(_take_all(lease) == count, "not every orphan came back")
        yield "Orphaned", _SLOWEST, slowest()
        for id in ids:
            nack(lease, id, [share("dead", 0, FAILURE)])
        dead = DeadSet(link)
        require(sum(map(len, dead.pages())) == count, "not every dead job was listed")
        dead.act("retry", ids[::2])
        dead.act("delete", ids[1::2])
        require("dead" not in keys(link), "some jobs are still dead")
        yield "Dead: listed, retried and deleted", _SLOWEST, slowest()


def _take_all(lease):
    return sum(map(len, iter(lambda: take(lease, 256), {})))
