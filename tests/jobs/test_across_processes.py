"""Limits, order and locks with real worker processes, some of which are killed."""

import json
import os
import signal

import pytest

from tests.support.apps import app, most_at_once
from tests.support.servers import leftover_keys


def test_limits_and_order_hold_across_processes(project, redis_server):
    project.write(
        app("""
        class OneAtATime(Subscriber):
            concurrency_limit = 1
            retries = 0
            def handle_event(self, event):
                timed(by="one", n=event.data["n"])

        class Three(Subscriber):
            concurrency_limit = lambda: 3
            async def handle_event(self, event):
                began = time.time()
                await asyncio.sleep(0.02)
                record(by="three", began=began)

        class Ordered(Subscriber):
            def ordering_key(self, event):
                return event.data["n"] % 4
            def retry_in(self, attempt, error):
                return 0.02
            def handle_event(self, event):
                n = event.data["n"]
                if n % 7 == 0 and self.job.attempt == 1:
                    raise RetryError
                timed(by="ordered", key=n % 4, n=n)

        class Rated(Subscriber):
            rate_limit = (40, 0.5)
            def handle_event(self, event):
                record(by="rated")

        EventStore.configure(subscribing(OneAtATime, Three, Ordered, Rated, group_size=5))
    """)
    )
    worker = project.worker("--processes", 2).wait_for_output("Ready:", 2)
    started = json.loads(
        project.python("""
        print(time.time())
        for n in range(50):
            ping(n=n)
        EventStore.publish_group([Ping(data={"n": n}) for n in range(50, 100)])
    """).stdout
    )
    project.wait_for_records(400)
    worker.stop()

    assert sorted(row["n"] for row in project.records(by="one")) == list(range(100))
    assert most_at_once(project.records(by="one")) == 1
    assert 1 < most_at_once(project.records(by="three")) <= 3
    for key in range(4):
        rows = project.records(by="ordered", key=key)
        assert [row["n"] for row in rows] == list(range(key, 100, 4))
        assert most_at_once(rows) == 1
    times = sorted(row["at"] for row in project.records(by="rated"))
    assert times[40] - started >= 0.5
    assert times[80] - started >= 1.0
    assert [key for key in leftover_keys(redis_server) if ":starts:" not in key] == []


@pytest.mark.parametrize(
    "policy",
    [
        "concurrency_limit = 1",
        "ordering_key = lambda self, event: 'one'",
        "deduplicate = 'until_executed'; rerun_if_deduplicated = True; deduplication_key = lambda *_: 'one'",
    ],
    ids=["slot", "ordering key", "deduplication lock"],
)
def test_what_a_killed_process_held_is_freed(project, redis_server, policy):
    project.write(
        app(f"""
        class Holder(Subscriber):
            {policy}
            def handle_event(self, event):
                record(started=event.data["n"])
                wait_until_open("end")
                record(ended=event.data["n"])

        EventStore.configure(subscribing(Holder))
    """)
    )
    worker = project.worker()
    project.python("ping(n=1)")
    [first] = project.wait_for_records(1, started=1)
    project.python("ping(n=2)")
    os.kill(first["pid"], signal.SIGKILL)
    project.wait_for_records(2)
    project.open("end")
    steps = [
        (*row.keys() & {"started", "ended"}, row.get("started") or row["ended"])
        for row in project.wait_for_records(5)
    ]
    worker.stop()
    in_order = [("started", 1), ("ended", 1), ("started", 2), ("ended", 2)]
    # A slot goes to whichever job is ready first.
    assert steps[1:] == in_order or ("limit" in policy and steps[1:] == in_order[2:] + in_order[:2])
    assert leftover_keys(redis_server) == []


def test_a_thread_that_outlives_its_time_limit_keeps_its_slot_until_its_process_ends(project):
    project.write(
        app("""
        import dramatiq
        from tests.support.kit import app_link, overview

        class Lingering(dramatiq.Middleware):
            def before_worker_shutdown(self, broker, worker):
                state = overview(app_link())
                (HERE / "at_exit").write_text(f"{sum(each.running for each in state.processes)} {state.dead}")

        class Stuck(Subscriber):
            concurrency_limit = 1
            time_limit = 0.1
            retries = 0
            def handle_event(self, event):
                record(n=event.data["n"])
                if event.data["n"] == 1:
                    time.sleep(600)

        EventStore.configure(subscribing(Stuck), middleware=[Lingering()])
    """)
    )
    project.worker()
    project.python("ping(n=1); ping(n=2)")
    first, second = project.wait_for_records(2)
    assert (first["n"], second["n"]) == (1, 2)
    assert second["pid"] != first["pid"]
    assert (project.folder / "at_exit").read_text() == "1 0"  # Still held, and not yet dead.
    assert [job["worker"] for job in json.loads(project.ask("dead", "list", "--json").stdout)] == [
        "app.Stuck"
    ]


def test_parked_jobs_hold_up_no_other_worker_and_leave_redis_idle(project, redis_server):
    project.write(
        app("""
        class Slow(ApplicationWorker):
            concurrency_limit = 1
            def perform(self, n):
                wait_until_open("end")

        class Other(ApplicationWorker):
            def perform(self):
                record(by="other")

        EventStore.configure([])
    """)
    )
    project.worker("--threads", 2)
    project.python("Slow.bulk_perform_async([(n,) for n in range(5000)]); Other.perform_async()")
    project.wait_for_records(1, by="other")
    status = json.loads(project.ask("status", "--json").stdout)
    assert (status["waiting"], status["ready"]) == (4999, 0)

    def scripts_and_seconds():
        calls = redis_server.client.info("commandstats")["cmdstat_evalsha"]["calls"]
        seconds, microseconds = redis_server.client.time()
        return calls, seconds + microseconds / 1e6

    calls_before, began = scripts_and_seconds()
    project.wait_for(lambda: scripts_and_seconds()[0] >= calls_before + 8)
    calls, now = scripts_and_seconds()
    assert (calls - calls_before) / (now - began) < 20


def test_limited_capacity_keeps_its_jobs_running_until_the_work_is_done(project, redis_server):
    project.write(
        app("""
        TODO = HERE / "todo"

        class Drainer(LimitedCapacityWorker):
            max_running_jobs = 3
            def remaining_work_count(self):
                return len(os.listdir(TODO))
            def perform_work(self):
                for name in os.listdir(TODO):
                    try:
                        os.unlink(TODO / name)
                    except FileNotFoundError:
                        continue
                    return timed(lambda: (record(waiting=True), wait_until_open("go")), item=name)

        EventStore.configure([])
    """)
    )
    for number in range(30):
        project.write("", f"todo/{number}")
    worker = project.worker("--processes", 2)
    project.python("Drainer.perform_with_capacity(); Drainer.perform_with_capacity()")
    project.wait_for_records(3, waiting=True)
    project.open("go")
    project.wait_for(
        lambda: len(project.records()) == 60 and not redis_server.client.exists("eventstore:jobs")
    )
    worker.stop()
    assert most_at_once([row for row in project.records() if "item" in row]) == 3


def test_a_job_whose_condition_raised_is_retried_in_its_line(project):
    project.write(
        app("""
        class Ordered(Subscriber):
            ordering_key = lambda self, event: "one"
            def handle_event(self, event):
                record(n=event.data["n"])
                wait_until_open("go")

        EventStore.configure(subscribing(Ordered, when=lambda event: 1 / event.data["n"]))
    """)
    )
    project.python("for n in range(3): ping(n=n)")
    project.ask("dead", "retry", "--all")
    assert json.loads(project.ask("status", "--json").stdout)["waiting"] == 2
