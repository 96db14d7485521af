"""Each operation at the usual size, and with one thing at a time made ten times as large."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

from benchmarks.harness import require, section
from tests.support.kit import connect
from tests.support.stored import bury, put

_APP = "benchmarks.apps.scale"
_SIZES = {
    "subscriptions": 30,
    "queues": 5,
    "processes": 1,
    "waiting": 10_000,
    "dead": 10_000,
    "payload": 10_000,
}
_AT_ONCE = 400  # As the library cuts a publish.
_LARGE_JOBS = 50  # Of the waiting jobs and of the dead ones, the newest have the payload.

USUAL = "Usual"
SUBSCRIPTIONS, QUEUES, PROCESSES = "300 subscriptions", "50 queues", "8 processes"
WAITING, DEAD, PAYLOAD = "100,000 waiting", "100,000 dead", "100 KB"
LARGER = {
    SUBSCRIPTIONS: {"subscriptions": 300},
    QUEUES: {"queues": 50},
    PROCESSES: {"processes": 8},
    PAYLOAD: {"payload": 99_000},  # With its envelope, the most that is not compressed.
    WAITING: {"waiting": 100_000},
    DEAD: {"dead": 100_000},
}
PUBLISH, DRAIN, FETCH = "Publish to 5, µs an event", "Drain, µs a job", "Drain, Redis CPU, µs a job"
SLOWEST = "Slowest Redis call, ms"

# Each one's address, a text that it must have, and what it shows more of when there is more.
_READINGS = {
    "`status`, ms": ("", "unserved", {QUEUES, PROCESSES}),
    "Metrics scrape, ms": ("/metrics", "Subscriber0", {SUBSCRIPTIONS, QUEUES}),
    "Page: map, ms": ("/", "Subscriber0", {SUBSCRIPTIONS}),
    "Page: queues, ms": ("/queues", "unserved", {QUEUES, SUBSCRIPTIONS}),  # It adds up every worker's counts.
    "Page: workers, ms": ("/workers", "Subscriber0", {SUBSCRIPTIONS, PROCESSES}),
    "Page: events, ms": ("/events", "{event}", set()),
    "Page: one event, ms": ("/event?id={event}", "DoomedWorker", {PAYLOAD}),
    "Page: jobs, ms": ("/jobs", "Worker", set()),
    "Page: failing jobs, ms": ("/jobs?state=failing", "It may be back", set()),
    "Page: one job, ms": ("/job?id={job}", "It is gone", {PAYLOAD}),
    "Page: batches, ms": ("/batches", "Batches", set()),
    "Page: schedules, ms": ("/schedules", "Schedules", set()),
    "Page: dead jobs, ms": ("/dead", "{job}", set()),
    "Page: one dead job, ms": ("/dead/job?id={job}", "It is gone", {PAYLOAD}),
}
# The processes share one core, so with more of them only Redis's part of a drain says anything.
MAY_GROW = {PUBLISH: {PAYLOAD}, DRAIN: {PAYLOAD, PROCESSES}, FETCH: {PAYLOAD}} | {
    row: shows for row, (_, _, shows) in _READINGS.items()
}


@section(rounds=1)
def scale(bench):
    """Usual is 30 subscriptions, 5 queues, 1 process, 10 KB, 10,000 jobs waiting and 10,000 dead"""
    link, usual = connect(bench.server.url), None
    for column, larger in {USUAL: {}, **LARGER}.items():
        sizes = _SIZES | larger
        with bench.trial(**sizes) as trial, _application(trial) as call:
            if usual:
                bench.server.roll_back(usual)
            with bench.slow_log(over_microseconds=1_000) as slowest:
                more = {name: bench.size(sizes[name]) for name in ("waiting", "dead")}
                _fill(
                    link, **{name: n - (bench.size(_SIZES[name]) if usual else 0) for name, n in more.items()}
                )
                filling = slowest()
            usual = usual or bench.server.snapshot()
            with bench.slow_log(over_microseconds=1_000) as slowest:
                for row, value in _measure(bench, trial, call, link, sizes, costly_paths=not larger):
                    yield row, column, value
                yield SLOWEST, column, max(filling, slowest())
    with bench.trial(**_SIZES) as trial, _application(trial) as call:
        yield "A publisher's memory, MB", USUAL, call("peak_megabytes")
        call("make", "waiting", bench.size(50_000), 100)
        yield "With a list of 50,000 events, MB", USUAL, call("peak_megabytes")
        call("fill", "waiting", bench.size(50_000), 100, 50_000)
        yield "Its peak in a `publish_group` of them, a job for each, MB", USUAL, call("peak_megabytes")
    link.close()


def _fill(link, waiting, dead):
    """Straight into Redis, which is much quicker than to publish them and let them die."""
    for store, count, worker, queue in (
        (put, waiting, "Waiting", "unserved"),
        (bury, dead, "Doomed", "queue-0"),
    ):
        for start in range(0, count, _AT_ONCE):
            store(link, min(count - start, _AT_ONCE), worker=f"{_APP}.{worker}Worker", queue=queue)
    link.command("DEL", link.key("unreported"))  # As if their hooks had run.


def _measure(bench, trial, call, link, sizes, costly_paths):
    client, queues = bench.client, [f"queue-{index}" for index in range(sizes["queues"])]
    for queue in queues[1:]:  # For as many again that are not empty.
        put(link, worker=f"{_APP}.WaitingWorker", queue=f"unserved-{queue}")
    worker = trial.worker("--app", _APP, "--processes", sizes["processes"], "--queues", ",".join(queues))
    worker.wait_for_output("Ready:", times=sizes["processes"])

    def unfinished():
        return client.hlen("eventstore:jobs") - client.zcard("eventstore:dead")

    def drained(jobs, *action):
        """What the action returns; and in µs for each job that it queues, the time and Redis's CPU."""
        worker.signal_all(signal.SIGSTOP)
        before, result = unfinished(), call(*action)
        require(unfinished() == before + jobs, f"{action[0]} did not queue {jobs} jobs")
        cpu, began = bench.redis_cpu(), time.perf_counter()
        worker.signal_all(signal.SIGCONT)
        while unfinished() > before:
            require(time.perf_counter() < began + 120, f"the jobs did not end. {trial.logs()}")
            time.sleep(0.002)
        return result, (time.perf_counter() - began) / jobs * 1e6, (bench.redis_cpu() - cpu) / jobs * 1e6

    drained(sizes["subscriptions"] + 50, "use_everything")
    events = bench.size(800)
    tries = [drained(5 * events, "publish", events) for _ in range(3)]
    yield from zip((PUBLISH, DRAIN, FETCH), map(min, zip(*tries, strict=True)), strict=True)

    call("fill", "failing", 10, 100)
    trial.wait_for(lambda: client.zcard("eventstore:scheduled") == 10, "the jobs to fail")
    call("fill", "waiting", _LARGE_JOBS)
    event = drained(_LARGE_JOBS, "fill", "doomed", _LARGE_JOBS)[0]
    names = {"event": event, "job": client.zrange("eventstore:dead", -1, -1)[0].decode()}
    trial.wait_for(
        lambda: not client.exists("eventstore:unreported"), "the deaths to be reported", timeout=120
    )
    pages = {row: (path.format(**names), text.format(**names)) for row, (path, text, _) in _READINGS.items()}
    yield from call("read", pages).items()

    for name, what in (("ordered", "One ordering key"), ("doomed", "Jobs that die")) if costly_paths else ():
        _, microseconds, redis = drained(jobs := bench.size(2_000), "fill", name, jobs, 100)
        yield f"{what}, jobs a second", 1e6 / microseconds
        yield f"{what}, Redis CPU, µs a job", redis


@contextmanager
def _application(trial):
    """Gives a function, which calls one of the application's in a process that stays."""
    command = [sys.executable, "-c", f"import {_APP} as app; app.serve()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, cwd=trial.folder, env=trial.env | {"EVENTSTORE_APP": _APP}, **pipes
    ) as app:

        def call(*name_and_arguments):
            print(json.dumps(name_and_arguments), file=app.stdin, flush=True)
            require(line := app.stdout.readline(), f"{name_and_arguments[0]} failed")
            return json.loads(line)

        yield call
