"""An application of any size. As a program, it calls the functions that its input names, and prints JSON."""

import json
import random
import re
import sys
import time
from pathlib import Path

from benchmarks import workload
from eventstore import (
    ApplicationWorker,
    BaseSubscriptions,
    CloudEvent,
    EventStore,
    PermanentError,
    Subscriber,
)

FAN_OUT = 5
_QUEUES = [f"queue-{index}" for index in range(int(workload.option("queues")))]
# Random, so that compression does not hide it.
_TEXT = random.Random(0).randbytes(int(workload.option("payload")) // 2).hex()


def _class(name, base, **body):
    return type(name, (base,), {"__module__": "benchmarks.apps.scale", **body})


def _event_class(name):
    schema = {"type": "object", "required": ["text"]}
    return _class(
        f"{name.title()}Event", CloudEvent, event_category="shop", event_type=name, data_schema=schema
    )


def _nothing(self, event=None):
    pass


def _fail(self, event):
    raise ConnectionError("It may be back")


def _die(self, event):
    raise PermanentError("It is gone")


EVENTS = [
    _event_class(f"changed{index}") for index in range(int(workload.option("subscriptions")) // FAN_OUT)
]
SUBSCRIBERS = [
    _class(f"Subscriber{index}", Subscriber, queue=_QUEUES[index % FAN_OUT], handle_event=_nothing)
    for index in range(len(EVENTS) * FAN_OUT)
]
# As many at every size, so that each queue has a worker.
PLAIN = [
    _class(f"Plain{index}", ApplicationWorker, queue=_QUEUES[index % len(_QUEUES)], perform=_nothing)
    for index in range(50)
]
SPECIAL = {
    name: (_event_class(name), _class(f"{name.title()}Worker", Subscriber, **{"queue": _QUEUES[0], **body}))
    for name, body in {
        "waiting": {"queue": "unserved", "handle_event": _nothing},
        "doomed": {"handle_event": _die},
        "failing": {"handle_event": _fail, "retry_in": lambda self, *_: 3_600},
        "ordered": {"handle_event": _nothing, "ordering_key": lambda self, event: "one"},
    }.items()
}


class Subscriptions(BaseSubscriptions):
    def register(self):
        for index, worker in enumerate(SUBSCRIBERS):
            self.store.subscribe(worker, to=EVENTS[index // FAN_OUT])
        for event, worker in SPECIAL.values():
            self.store.subscribe(worker, to=event, group_size=1)


EventStore.configure([Subscriptions], url=workload.option("url"), wave_size=None)


def use_everything():
    """So that every event class and every worker has counts."""
    for event in EVENTS:
        EventStore.publish(event(data={"text": ""}))
    for worker in PLAIN:
        worker.perform_async()


def publish(count):
    """Microseconds an event."""
    began = time.perf_counter()
    for _ in range(count):
        EventStore.publish(EVENTS[0](data={"text": _TEXT}))
    return (time.perf_counter() - began) / count * 1e6


def _events(name, numbers, size):
    return [SPECIAL[name][0](data={"text": _TEXT[:size]}, subject=str(number)) for number in numbers]


def make(name, count, size):
    """Only makes the events."""
    return len(_events(name, range(count), size))


def fill(name, count, size=None, at_once=1_000):
    """Returns the id of the last event."""
    for start in range(0, count, at_once):
        events = _events(name, range(start, min(start + at_once, count)), size)
        EventStore.publish_group(events)
    return events[-1].id


def peak_megabytes():
    """Not from getrusage, whose figure a process inherits from its parent."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def read(pages):
    """The quickest of a few tries at each, in ms. `pages` has each one's address, and a text in it."""
    import httpx

    from eventstore.dashboard import create_app
    from tests.support.commands import run
    from tests.support.internals import serving

    def timed(browser, path, shows):
        began = time.perf_counter()
        text = browser.get(path).raise_for_status().text if path else run("status").stdout
        milliseconds = (time.perf_counter() - began) * 1000
        assert shows in text, f"{shows!r} is not in {text}"
        return milliseconds

    with (
        serving(create_app(), "127.0.0.1", 0, authenticated=False) as address,
        httpx.Client(base_url=address, trust_env=False, verify=False, timeout=60) as browser,
    ):
        # By turns, so that a slow moment of the machine does not spoil every try at one page.
        tries = [{row: timed(browser, *page) for row, page in pages.items()} for _ in range(8)]
    return {row: min(each[row] for each in tries) for row in pages}


def serve():
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(globals()[name](*arguments)), flush=True)
