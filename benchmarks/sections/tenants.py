"""What organizations, limit keys and batches cost, and how long one tenant holds up another."""

import statistics
import time
from collections import deque
from contextlib import closing

from benchmarks.harness import require, section
from tests.support.kit import CALL, Body, Header, Lease, RawJob
from tests.support.storage import HOUR, add, link_to

COMMANDS, MICROSECONDS = "Redis commands a fetch", "Redis time a fetch, µs"
SLOWEST, WORST_WAIT, RATE = "Slowest Redis call, ms", "Longest wait", "Jobs a second"
AT_LIMIT, OUT_OF_RATE, ORGANIZATIONS = "keys at their limit", "keys out of rate", "organizations"
PLAIN = "Plain jobs"
DRAINS = {
    PLAIN: {},
    "Of 1,000 organizations": {"organizations": True},
    "Under 1,000 limit keys": {"keyed": True, "limit": 2},
    "In one batch": {"batch": True},
}

_APP = "benchmarks.apps.tenants"
_RULES = {AT_LIMIT: {"limit": 1}, OUT_OF_RATE: {"rate": (1, HOUR)}}


@section(rounds=3)
def fetch_cost(bench):
    """A fetch that acks one job and takes one, while jobs wait for each of"""
    for what in (AT_LIMIT, OUT_OF_RATE, ORGANIZATIONS):
        for full in bench.in_turn(10, 1_000, 100_000):
            with bench.trial(), closing(link_to(bench.server)) as link, bench.slow_log(500) as slowest:
                costs = _fetch_costs(bench, link, what, bench.size(full, least=10))
                for column, value in (*costs, (SLOWEST, slowest())):
                    yield f"{full:,} {what}", column, value


def _fetch_costs(bench, link, what, count):
    fetches, client = bench.size(2_000, least=200), bench.client
    lease = Lease(link, "benchmark")
    lease.open({}, {"Worker": _RULES[what] | {"keyed": True}} if what in _RULES else {})
    field = "organization" if what == ORGANIZATIONS else "limit_key"
    headers = [Header("default", "Worker", CALL, **{field: f"t{n}"}) for n in range(count)]
    add(link, *(RawJob(header, Body(b"{}")) for header in headers * (3 + fetches // count)))

    def waiting():
        if what == ORGANIZATIONS:
            return client.llen("eventstore:turns:queue:default") - 1  # The first was served last.
        return client.zcard("eventstore:reopens:default")

    running = deque()
    give_up_at = time.monotonic() + 120
    while client.exists("eventstore:queue:default"):
        running += (job[0] for job in lease.fetch(["default"], 256 * (what in _RULES)).jobs)
        require(time.monotonic() < give_up_at, "the fetches do not empty the queue")
    require(waiting() == count, f"jobs wait for {waiting()} of {count} {what}")
    if what == OUT_OF_RATE:  # None of its jobs can run, so another worker's are taken past them.
        while running:
            lease.fetch(["default"], 1, done=[running.pop() for _ in range(min(len(running), 256))])
        add(link, *(RawJob(Header("default", "Other", CALL), Body(b"{}")) for _ in range(fetches)))

    client.config_resetstat()
    for _ in range(fetches):
        jobs = lease.fetch(["default"], 1, done=[running.popleft()] if running else []).jobs
        require(len(jobs) == 1, "a fetch took no job")
        running.append(jobs[0][0])
    stats = client.info("commandstats")
    yield COMMANDS, sum(each["calls"] for each in stats.values()) / fetches
    yield MICROSECONDS, stats["cmdstat_evalsha"]["usec"] / fetches
    require(waiting() >= count - 1, "the jobs did not stay waiting")


@section(rounds=3)
def quiet_tenant(bench):
    """A quiet tenant's wait behind 100,000 jobs of another's, in jobs of 100 ms"""
    count, probes = bench.size(100_000, least=2_000), bench.size(30, least=5)
    limits = {"no limit": {}, "a limit of 4": {"limit": 4}, "a limit of 4 a key": {"limit": 4, "keyed": True}}
    for name, options in limits.items():
        for is_running in (True, False):
            row = f"{'Running' if is_running else 'Starting'} worker, {name}"
            with bench.trial(**options) as trial, bench.slow_log(500) as slowest:
                if is_running:
                    trial.worker("--app", _APP)
                trial.call(_APP, f"burst({count}); app.probe({probes if is_running else 1})")
                if not is_running:
                    trial.worker("--app", _APP)
                waits = trial.results(probes if is_running else 1)
                trial.wait_for(
                    lambda: bench.client.hlen("eventstore:jobs") < count, "a job of the burst to end"
                )
                require(bench.client.hlen("eventstore:jobs") > count / 2, "the backlog did not last")
                yield row, "Median wait", statistics.median(waits)
                yield row, WORST_WAIT, max(waits)
                yield row, SLOWEST, slowest()


@section(rounds=4)
def drain_options(bench):
    """Draining plain jobs"""
    count = bench.size(30_000, least=100)
    for row in bench.in_turn(*DRAINS):
        with bench.trial(**DRAINS[row]) as trial, bench.slow_log(500) as slowest:
            trial.call(_APP, f"fill({count}, {bench.size(1_000)})")
            cpu = bench.redis_cpu()
            yield row, RATE, trial.drain(count, "--app", _APP)
            yield row, "Redis CPU, µs a job", (bench.redis_cpu() - cpu) / count * 1e6
            yield row, SLOWEST, slowest()
