"""Every later release must open format_1_gates.jsonl. Never edit that file: a new format gets a new one."""

import json
from pathlib import Path

from tests.admin.upgrades.stored import states
from tests.support.apps import app
from tests.support.kit import advance_clock, overview
from tests.support.servers import leftover_keys

WRITTEN_AT_MS = 1798220164979

APP = app("""
    class Recording:
        def perform(self, n=0):
            record(by=self.worker_name, n=n, attempt=self.job.attempt)

    class Ordered(Recording, ApplicationWorker):
        worker_name = "Ordered"
        def ordering_key(self, n):
            return "key"

    class Limited(Recording, ApplicationWorker):
        worker_name = "Limited"

    class Deferred(Recording, ApplicationWorker):
        worker_name = "Deferred"

    class Unique(Recording, ApplicationWorker):
        worker_name = "Unique"
        idempotent = True
        deduplicate = "until_executed"
        def deduplication_key(self, n):
            return n

    class Yearly(Recording, CronjobWorker):
        worker_name = "Yearly"
        cron = "0 0 1 1 *"

    EventStore.configure([])
""")


def test_a_worker_drains_the_gates_lines_locks_holds_switches_and_cron_of_format_1(
    project, redis_server, link
):
    for line in Path(__file__).with_name("format_1_gates.jsonl").read_text().splitlines():
        redis_server.client.execute_command(*json.loads(line))
    advance_clock(link, WRITTEN_AT_MS - overview(link).now_ms)
    project.write(APP)

    def ran(worker):
        return [row["n"] for row in project.records(by=worker)]

    # These meet the stored line and lock only if keys are still hashed in the same way.
    project.python("Ordered.perform_async(3); Unique.perform_async(0)")
    assert states(link) == ["held", "running", "scheduled", *["waiting"] * 6]

    # The process that has the one slot of Limited is gone, and its lease now expires.
    advance_clock(link, 61_000)
    worker = project.worker()
    project.wait_for_records(9)
    assert (ran("Ordered"), ran("Limited"), ran("Unique"), ran("Yearly")) == (
        [0, 1, 2, 3],
        [0, 1, 2],
        [0],
        [0],
    )
    assert ran("Deferred") == []

    project.ask("resume", "Deferred")
    assert {row["attempt"] for row in project.wait_for_records(10)} == {1}
    assert worker.stop() == 0
    assert leftover_keys(redis_server) == [
        "eventstore:cron",
        "eventstore:starts:Limited",
        "eventstore:switches",
    ]
