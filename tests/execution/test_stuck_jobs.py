"""Jobs that never end."""

import json
import re

import pytest

from tests.support.apps import app

HANGING = """
    class Secret(CloudEvent):
        event_category, event_type = "test", "secret"
        data_schema = {"type": "object", "properties": {"card": {"type": "string"}}}
        hidden_fields = ["card"]

    def call_the_bank(card):
        wait_until_open("bank")

    async def await_the_bank(card):
        while not is_open("bank"):
            await asyncio.sleep(0.05)

    class Plain(Subscriber):
        def handle_event(self, event):
            record(step="hung", id=self.job.id)
            call_the_bank(event.data["card"])
            record(step="freed")

    class Async(Subscriber):
        async def handle_event(self, event):
            record(step="hung", id=self.job.id)
            await await_the_bank(event.data["card"])
            record(step="freed")

    class BlocksTheLoop(ApplicationWorker):
        time_limit = 600

        async def perform(self):
            call_the_bank("")

    class Other(ApplicationWorker):
        def perform(self):
            record(step="other")

    class Long(ApplicationWorker):
        time_limit = 600

        def perform(self):
            record(step="long")
            wait_until_open("bank")

    class Blocked(ApplicationWorker):
        time_limit, retries = 0.2, 0

        def perform(self, gate):
            (HERE / "broken_release.open").touch()  # With no successor, the process stays.
            record(step="blocked", gate=gate)
            while not is_open(gate):
                try:
                    wait_until_open(gate)
                except TimeLimitExceeded:
                    pass
            record(step="woke", gate=gate)

    EventStore.configure([])
"""


def stuck(project):
    findings = json.loads(project.cli("doctor", "--json", check=False).stdout)
    return [finding["message"] for finding in findings if finding["check"] == "stuck"]


@pytest.mark.parametrize(("worker", "call"), [("Plain", "call_the_bank"), ("Async", "await_the_bank")])
def test_when_every_thread_or_task_hangs_other_jobs_go_on_and_doctor_shows_where(project, worker, call):
    project.write(app(HANGING))
    project.python(f"""
        for _ in range(10):
            {worker}.perform_async(Secret(data={{"card": "4111-1111", "note": "payload-value"}}))
        Other.perform_async()
    """)
    project.worker("--threads", 2, "--tasks", 2 if worker == "Async" else 100, "--stuck-after", 0.3)
    project.wait_for_records(1, step="other")
    hung = project.wait_for_records(4, step="hung")
    messages = project.wait_for(lambda: len(found := stuck(project)) == 4 and found, "four stuck jobs")
    assert {message.split()[2] for message in messages} == {row["id"] for row in hung}
    assert all(f"app.{worker} job" in message and f"in {call}" in message for message in messages)
    report = project.cli("doctor", check=False).stdout
    assert f"in {call}" in report
    assert "4111" not in report
    assert "payload-value" not in report
    assert len(project.records(step="hung")) == 4

    project.open("bank")
    project.wait_for_records(10, step="freed")
    project.wait_for(lambda: not stuck(project), "doctor to find none")


def test_a_lone_job_that_hangs_is_named_and_one_within_its_time_limit_is_not(project):
    project.write(app(HANGING))
    project.worker("--stuck-after", 0.1)
    project.python("Long.perform_async()")
    project.wait_for_records(1, step="long")
    project.python("Plain.perform_async(Secret(data={'card': ''}))")
    [message] = project.wait_for(lambda: stuck(project), "a stuck job")
    assert message.startswith("app.Plain job")


def test_doctor_shows_the_call_that_blocks_the_event_loop(project):
    project.write(app(HANGING))
    project.python("BlocksTheLoop.perform_async()")
    project.start("eventstore", "worker", "--stuck-after", 0.1)
    [message] = project.wait_for(lambda: stuck(project), "a stuck job")
    frames = re.findall(r", in (\w+)", message)
    assert frames[:3] == ["perform", "call_the_bank", "wait_until_open"]


def test_a_stuck_thread_keeps_a_slot_of_a_limit_that_an_operator_has_set(project):
    project.write(app(HANGING + '    assert not is_open("broken_release")'))
    project.ask("limit", "Blocked", 1)
    project.python("Blocked.perform_async('first'), Blocked.perform_async('second')")
    worker = project.start("eventstore", "worker")
    worker.wait_for_output("died with status", 2)
    project.open("first")
    project.wait_for_records(2, step="blocked")
    assert [row["step"] for row in project.records()][:3] == ["blocked", "woke", "blocked"]
