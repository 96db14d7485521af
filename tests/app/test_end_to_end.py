"""Publish in one process, handle in another, through a real Redis."""

import json

import pytest

from tests.support.servers import leftover_keys
from tests.support.shared_data import DATA, needs_shared_data

GITHUB_APP = """
    import json, pathlib, dramatiq
    from eventstore import BaseSubscriptions, CloudEvent, EventStore, Subscriber
    from kit import record

    FOLDER = pathlib.Path({folder!r})
    EVENTS = {{}}
    for path in FOLDER.glob("*.schema.json"):
        kind = path.name.removesuffix(".schema.json")
        body = dict(event_category="github", event_type=kind, data_schema=json.loads(path.read_text()))
        EVENTS[kind] = type(kind.replace(".", "_"), (CloudEvent,), body)

    @dramatiq.actor
    def plain_actor(word):
        record(by="actor", data=word)

    class First(Subscriber):
        def handle_event(self, event):
            record(by="first", subject=event.subject, data=event.data, cls=type(event).__name__)
            event.data.clear()

    class Second(Subscriber):
        urgency = "high"

        async def handle_event(self, event):
            record(by="second", subject=event.subject, data=event.data, cls=type(event).__name__)

    class Subscriptions(BaseSubscriptions):
        def register(self):
            self.store.subscribe(First, to=list(EVENTS.values()))
            self.store.subscribe(Second, to=list(EVENTS.values()))

    EventStore.configure([Subscriptions])
"""


@needs_shared_data
@pytest.mark.parametrize(
    "command", [("eventstore", "worker"), ("dramatiq", "app", "--processes", "1")], ids=lambda parts: parts[0]
)
def test_every_github_payload_reaches_two_subscribers_unchanged(project, redis_server, command):
    project.write(GITHUB_APP.format(folder=str(DATA / "github")))
    expected = {
        f"{kind}/{index}": (kind.replace(".", "_"), payload)
        for path in (DATA / "github").glob("*.examples.json")
        for kind in [path.name.removesuffix(".examples.json")]
        for index, payload in enumerate(json.loads(path.read_text()))
    }
    assert len(expected) == 58
    worker = project.start(*command)
    project.python("""
        for kind, cls in EVENTS.items():
            for index, payload in enumerate(json.loads((FOLDER / f"{kind}.examples.json").read_text())):
                EventStore.publish(cls(data=payload, subject=f"{kind}/{index}"))
        plain_actor.send("hello")
    """)

    project.wait_for_records(58 * 2 + 1)
    assert worker.stop() == 0
    for subscriber in ("first", "second"):
        rows = project.records(by=subscriber)
        assert len(rows) == 58
        assert {row["subject"]: (row["cls"], row["data"]) for row in rows} == expected
    assert [row["data"] for row in project.records(by="actor")] == ["hello"]
    assert leftover_keys(redis_server) == []
