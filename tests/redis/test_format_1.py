"""format_1.redis is frozen: every later release must open it and run its jobs. Never regenerate it."""

import subprocess
from pathlib import Path

from tests.support.servers import leftover_keys

APP = """
    from eventstore import ApplicationWorker, BaseSubscriptions, CloudEvent, EventStore, Subscriber
    from kit import record

    class NotedEvent(CloudEvent):
        event_category = "frozen"
        event_type = "noted"
        data_schema = {"type": "object"}

    class Listener(Subscriber):
        def handle_event(self, event):
            record(name=event.data["name"], attempt=self.job.attempt)

    class Plain(ApplicationWorker):
        def perform(self, name, padding=""):
            record(name=name, attempt=self.job.attempt)

    class Subscriptions(BaseSubscriptions):
        def register(self):
            self.store.subscribe(Listener, to=NotedEvent)

    EventStore.configure([Subscriptions])
"""
FIRST_ATTEMPTS = ["ready", "group-1", "group-2", "shared", "shared", "compressed", "suspect", "held", "dead"]


def test_a_worker_drains_what_format_1_stored(project, redis_server):
    with Path(__file__).with_name("format_1.redis").open() as commands:
        subprocess.run(["redis-cli", "-s", redis_server.socket], stdin=commands, check=True)
    project.write(APP)
    worker = project.worker()
    project.ask("dead", "retry", "dead")

    project.wait_for_records(len(FIRST_ATTEMPTS) + 1)

    assert worker.stop() == 0
    ran = [(row["name"], row["attempt"]) for row in project.records()]
    assert sorted(ran) == sorted([("retry", 3), *((name, 1) for name in FIRST_ATTEMPTS)])
    assert [key for key in leftover_keys(redis_server) if redis_server.client.ttl(key) == -1] == []
