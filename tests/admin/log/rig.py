"""An application in the test's own process, whose jobs the test runs by hand on a real Redis."""

import json
from datetime import UTC, datetime

from eventstore import BaseSubscriptions, CloudEvent, EventStore, Subscriber
from tests.support.waiting import wait_for


def event_class(name="ping", **attributes):
    body = {"event_category": "test", "event_type": name, "data_schema": {"type": "object"}}
    return type(f"{name.title()}Event", (CloudEvent,), body | attributes)


def subscriber(name, handle=lambda self, event: None, **attributes):
    body = {"worker_name": name, "handle_event": handle, "__module__": __name__}
    return type(name.title(), (Subscriber,), body | attributes)


def configure(*subscriptions, **options):
    """Each is a worker, an event class, and perhaps a dict of `subscribe`'s options."""

    class Subscriptions(BaseSubscriptions):
        def register(self):
            for worker, to, *rest in subscriptions:
                self.store.subscribe(worker, to=to, **dict(*rest))

    return EventStore.configure([Subscriptions], **options)


def next_millisecond(server):
    """A time that is after every event so far, and before any other."""

    def now():
        seconds, microseconds = server.client.time()
        return seconds * 1000 + microseconds // 1000

    mark = now() + 1
    wait_for(lambda: now() > mark)
    return datetime.fromtimestamp(mark / 1000, UTC).isoformat()


def logged(cli, *arguments):
    return [json.loads(line) for line in cli("log", "--json", *arguments).stdout.splitlines()]


def numbers(cli, *arguments):
    return [event["data"]["n"] for event in logged(cli, *arguments)]


def explained(cli, event):
    return json.loads(cli("explain", event.id, "--json").stdout)


def states(cli, event):
    return [(each["worker"], each["state"]) for each in explained(cli, event)["deliveries"]]
