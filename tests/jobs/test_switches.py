"""defer, drop, resume and limit on a running worker, and health signals."""

import json

from tests.support.apps import app, most_at_once
from tests.support.servers import leftover_keys

APP = app("""
    class Mailer(Subscriber):
        previous_names = ["old.Mailer"]
        concurrency_limit = 1
        def handle_event(self, event):
            timed(lambda: (record(started=True), wait_until_open("go")), by="mailer", n=event.data["n"],
                  attempt=self.job.attempt)

    class Witness(Subscriber):
        def handle_event(self, event):
            record(by="witness")

    EventStore.configure(subscribing(Mailer, Witness))
""")


def gates(project):
    return json.loads(project.ask("status", "--json").stdout)["gates"]


def test_deferred_jobs_wait_through_a_restart_and_dropped_ones_are_discarded(project, redis_server):
    project.write(APP)
    project.open("go")
    worker = project.worker()
    assert "app.Mailer is deferred" in project.ask("defer", "Mailer").stdout
    project.python("ping(n=1)")
    worker.wait_for_output("job_status=deferred job_deferred_by=switch")
    worker.stop()

    worker = project.worker()
    project.python("ping(n=2)")
    project.wait_for_records(2, by="witness")
    assert [(gate["worker"], gate["state"], gate["parked"]) for gate in gates(project)] == [
        ("app.Mailer", "defer", 2)
    ]
    project.ask("resume", "old.Mailer")
    rows = project.wait_for_records(2, by="mailer")
    assert [(row["n"], row["attempt"]) for row in rows] == [(1, 1), (2, 1)]

    project.ask("drop", "app.Mailer")
    project.python("ping(n=3)")
    worker.wait_for_output("job_status=dropped")
    project.ask("resume", "Mailer")
    worker.stop()
    assert len(project.records(by="mailer")) == 2
    assert leftover_keys(redis_server) == []


def test_limit_overrides_the_code_while_it_runs(project):
    project.write(APP)
    project.worker()
    project.python("for n in range(6): ping(n=n)")
    project.wait_for_records(1, started=True)
    assert (
        project.ask("limit", "Mailer", "4", "--rate", "100/m").stdout
        == "app.Mailer: 4 at a time, 100 in 60 s.\n"
    )
    project.wait_for_records(4, started=True)
    assert gates(project)[0]["parked"] == 2
    project.open("go")
    assert most_at_once(project.wait_for_records(6, by="mailer")) == 4
    assert "the limits in its code apply" in project.ask("limit", "Mailer", "--reset").stdout


def test_a_misspelt_worker_or_rate_is_refused(project, redis_server):
    project.write(APP)
    assert 'Did you mean "Mailer"?' in project.ask("drop", "Mailr", exits=2).stderr
    assert "as in 100/1m" in project.ask("limit", "Mailer", "--rate", "100", exits=2).stderr
    assert leftover_keys(redis_server) == []


def test_a_health_signal_or_a_broken_limit_makes_jobs_wait(project):
    project.write(
        app("""
        def replica_lag():
            record(asked=True)
            return None if is_open("healthy") else "replica is 90 s behind"

        class Plain(Subscriber):
            defer_on, defer_by, retries = [replica_lag], 0.3, 0
            def handle_event(self, event):
                record(by="plain")

        class Async(Subscriber):
            defer_on, defer_by, retries = [lambda: None if is_open("healthy") else 1 / 0], 0.3, 0
            async def handle_event(self, event):
                record(by="async")

        class Limited(Subscriber):
            concurrency_limit, retries = lambda: 2 if is_open("healthy") else "two", 0
            def handle_event(self, event):
                record(by="limited")

        EventStore.configure(subscribing(Plain, Async, Limited))
    """)
    )
    worker = project.worker()
    project.python("for n in range(50): ping(n=n)")
    for reason in ("replica is 90 s behind", "<lambda> raised ZeroDivisionError", "concurrency_limit raised"):
        worker.wait_for_output(f"job_deferred_by={reason}", 50)
    assert not [row for row in project.records() if "by" in row]
    project.open("healthy")
    for name in ("plain", "async", "limited"):
        assert len(project.wait_for_records(50, by=name)) == 50
    asked = [row["at"] for row in project.records(asked=True)]
    assert len(asked) <= (asked[-1] - asked[0]) / 0.3 + 1


def test_a_signal_or_a_limit_that_hangs_holds_up_only_its_own_worker(project):
    project.write(
        app("""
        def probe():
            wait_until_open("answer")

        class Signalled(Subscriber):
            defer_on = [probe]
            def handle_event(self, event):
                record(by="signalled")

        class Limited(Subscriber):
            concurrency_limit = lambda: probe()
            def handle_event(self, event):
                record(by="limited")

        class Other(Subscriber):
            defer_on, defer_by = [lambda: None if is_open("healthy") else "ill"], 0.2
            def handle_event(self, event):
                record(by="other")

        EventStore.configure(subscribing(Signalled, Limited, Other))
    """)
    )
    worker = project.worker("--threads", 2)
    project.python("for n in range(10): ping(n=n)")
    for reason in ("probe has not answered", "its limit has not answered", "ill"):
        worker.wait_for_output(f"job_deferred_by={reason}", 10)
    project.open("healthy")
    assert {row["by"] for row in project.wait_for_records(10)} == {"other"}
    project.open("answer")
    project.wait_for_records(30)
