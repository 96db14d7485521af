"""However a job dies, its hooks run, `explain` says so, and the metrics count it."""

import json
import re

import pytest

from tests.support.apps import app

HOOKS = """
    class Reported(Subscriber):
        def retries_exhausted(self, error):
            record(hook="retries_exhausted", error=type(error).__name__, n=self.event.data["n"])

    async def on_error(error, job):
        record(hook="on_error", error=type(error).__name__, worker=job.worker_name)
"""


def delivery(project, event_id):
    [found] = json.loads(project.ask("explain", event_id, "--json").stdout)["deliveries"]
    return found


def metric(project, name):
    return float(re.search(rf"^eventstore_{name}{{.*}} (.+)$", project.ask("metrics").stdout, re.M)[1])


def dead_jobs(project):
    return json.loads(project.ask("dead", "list", "--json").stdout)


def test_a_job_that_dies_of_interruptions_runs_both_hooks_for_each_event(project):
    project.write(
        app(
            HOOKS
            + """
    class Crash(Reported):
        max_interruptions = 1

        def handle_event(self, event):
            os._exit(1)

    EventStore.configure(subscribing(Crash), on_error=on_error)
    """
        )
    )
    project.python("EventStore.publish_group([Ping(data={'n': n}, id=f'e{n}') for n in (1, 2)])")
    project.worker()
    project.wait_for_records(2, hook="on_error", error="Interrupted")
    assert [row["n"] for row in project.records(hook="retries_exhausted", error="Interrupted")] == [1, 2]
    project.ask("dead", "delete", "--all", "--yes")
    assert "Failed for good: Interrupted" in delivery(project, "e1")["steps"][-2]["what"]
    assert metric(project, "jobs_died_total") == 1


def test_a_job_that_is_held_too_long_is_reported_and_explained(project):
    source = (
        HOOKS
        + """
    class Later(Reported):
        version = int(os.environ.get("VERSION", 0))

        def handle_event(self, event): ...

    EventStore.configure(subscribing(Later), on_error=on_error, hold_for=0.1)
    """
    )
    project.write(app(source))
    project.python("EventStore.publish(Ping(data={'n': 1}, id='e'))", env={"VERSION": "1"})
    project.worker()
    project.wait_for_records(1, hook="on_error", error="Unreadable", worker="app.Later")
    assert "Failed for good: Unreadable" in delivery(project, "e")["steps"][-1]["what"]


def test_workers_that_trim_at_once_keep_max_dead_jobs_and_every_death_is_counted(project):
    project.write(
        app("""
        class Doomed(ApplicationWorker):
            retries = 0

            def perform(self, n):
                raise ValueError

        EventStore.configure([], max_dead_jobs=100 if is_open("trim") else None)
    """)
    )
    project.python("Doomed.bulk_perform_async([(n,) for n in range(150)])")
    first = project.worker()
    project.wait_for(lambda: len(dead_jobs(project)) == 150)
    first.stop()
    project.open("trim")
    workers = project.worker("--processes", 3).wait_for_output("Ready:", times=3)
    workers.wait_for_output("Deleted the dead job", times=50).stop()
    assert len(dead_jobs(project)) == 100
    assert (metric(project, "jobs_died_total"), metric(project, "dead_jobs_discarded_total")) == (150, 50)


CONDITION = """
    def mended(value):
        return value if is_open("mended") else 1 / 0

    class Picky(Reported):
        def ordering_key(self, event):
            return mended("one")

        def handle_event(self, event):
            timed(handled=event.data["n"], attempt=self.job.attempt)

    options = {"when": lambda event: mended(event.data["n"]) > 0, "delay": float(os.environ["DELAY"])}
    EventStore.configure(subscribing(Picky, **options), on_error=on_error)
"""


@pytest.mark.parametrize("delay", [0, 3600])
def test_dead_retry_asks_a_condition_that_raised_again_and_keeps_its_delay_and_order(project, delay):
    project.write(app(HOOKS + CONDITION))
    project.env["DELAY"] = str(delay)
    project.python("for n in range(6): EventStore.publish(Ping(data={'n': n}, id=f'e{n}'))")
    project.worker()
    project.wait_for_records(6, hook="retries_exhausted", error="ZeroDivisionError")
    project.ask("dead", "retry", "--all")
    project.wait_for_records(12, hook="retries_exhausted", error="ZeroDivisionError")
    assert project.records(attempt=1) == []

    project.open("mended")
    project.ask("dead", "retry", "--all")
    if delay:
        project.wait_for(lambda: delivery(project, "e1")["state"] == "scheduled")
        assert project.records(attempt=1) == []
    else:
        assert [row["handled"] for row in project.wait_for_records(5, attempt=1)] == [1, 2, 3, 4, 5]
    assert (delivery(project, "e0")["state"], dead_jobs(project)) == ("skipped", [])
