"""A project that runs `faulty_app`, with ways to queue jobs and to look into Redis from the test."""

import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from eventstore._execution.executor import Executor
from eventstore._jobs.delivery import Delivery
from eventstore._jobs.records import CALL, EVENTS, Body, Header
from eventstore._jobs.routing import Route
from eventstore._jobs.spec import SubscriberSpec
from eventstore._redis.connection import Connection
from eventstore._redis.dead_set import DeadSet
from eventstore._redis.in_memory import advance_clock
from eventstore._redis.lease import LIFETIME_MS
from eventstore._redis.overview import overview
from eventstore._support import json
from eventstore._telemetry.attempt import TelemetryStep
from tests.support.kit import RawJob, store_jobs
from tests.support.projects import Project

QUEUE = "default"


def job(worker, name, *action, delay_ms=0):
    body = Body(json.encode({"args": [name, *action], "kwargs": {}}))
    return RawJob(Header(QUEUE, f"app.{worker}", CALL), body, delay_ms)


def link_to(url):
    return Connection.to_url(lambda: url, "eventstore")


def ps(pid, column):
    return subprocess.run(["ps", "-o", f"{column}=", "-p", str(pid)], capture_output=True, text=True).stdout


def is_running(pid):
    return ps(pid, "stat").strip()[:1] not in ("", "Z")


def children(worker):
    """The processes that have been ready, oldest first."""
    return [int(pid) for pid in re.findall(r'"pid":(\d+),"message":"Ready:', worker.output)]


class Rig(Project):
    def __init__(self, folder, url):
        super().__init__(folder, url)
        self.write(Path(__file__).with_name("faulty_app.py").read_text())
        self.link = link_to(url)

    def send(self, worker, name, *action):
        return self.send_all([job(worker, name, *action)])[0]

    def send_all(self, jobs, **options):
        return store_jobs(self.link, jobs, **options)

    def steps(self, name, step):
        return self.records(name=name, step=step)

    def reached(self, name, step, times=1):
        return self.wait_for_records(times, name=name, step=step)

    def names(self, step):
        return sorted(row["name"] for row in self.records(step=step))

    def state(self):
        return overview(self.link)

    def held(self):
        return sum(process.running for process in self.state().processes)

    def dead(self):
        return [record for page in DeadSet(self.link).pages() for record in page]

    def wait_until_dead(self, job_id):
        return self.wait_for(lambda: DeadSet(self.link).find([job_id]), "the job to be dead")[0]

    def wait_until_drained(self):
        def drained():
            state = self.state()
            return not (state.queues or state.scheduled or any(each.running for each in state.processes))

        self.wait_for(drained, "every job to be done or dead")

    def advance(self, seconds):
        advance_clock(self.link, int(seconds * 1000))

    def expire_leases(self):
        self.advance(LIFETIME_MS / 1000)

    def close(self):
        super().close()
        self.link.close()


@contextmanager
def rigged(folder, url):
    rig = Rig(folder, url)
    try:
        yield rig
    finally:
        rig.close()


class RunningGroup:
    """One job of events, in this thread, which a test can cut off at an exact moment as a shutdown would."""

    def __init__(self, worker, lines, ordering_key=None):
        header = Header(QUEUE, worker.worker_name, EVENTS, ordering_key=ordering_key)
        self._spec = SubscriberSpec(worker, Route(QUEUE, "default"), require_organization=False)
        self._delivery, self._lines = Delivery("id", header, b"\n".join(lines)), lines

    def cut_off(self):
        self._delivery.checkpoint()

    def run(self, on_error=None):
        """Each outcome that is not done, with the indexes of its events."""
        executor = Executor(self._spec, [], on_error, telemetry=TelemetryStep(), transaction=[])
        return [
            (type(share.outcome).__name__, [*map(self._lines.index, share.body.unpack().splitlines())])
            for share in executor.run(self._delivery).shares
        ]
