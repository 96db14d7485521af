"""Four releases of one application, which take every safe recipe a step at a time. RELEASE says which."""

import os
import signal
import time

from kit import record

from eventstore import ApplicationWorker, BaseSubscriptions, CloudEvent, EventStore, Subscriber

RELEASE = int(os.environ["RELEASE"])
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def schema(*, closed=False, required=(), **properties):
    return {
        "type": "object",
        "required": ["key", *required],
        "properties": {"key": TEXT} | {name: kind for name, kind in properties.items() if kind},
        "additionalProperties": not closed,
    }


def fields(wanted):
    return {"extra": 1} if wanted else {}


class Event(CloudEvent):
    event_category = "app"


class OpenGainsOptional(Event):
    event_type = "open_gains_optional"
    data_schema = schema(extra=RELEASE >= 1 and NUMBER)


class ClosedGainsOptional(Event):
    event_type = "closed_gains_optional"
    data_schema = schema(closed=True, extra=RELEASE >= 1 and NUMBER)


class GainsRequired(Event):
    event_type = "gains_required"
    data_schema = schema(closed=True, extra=RELEASE >= 1 and NUMBER, required=fields(RELEASE >= 3))


class LosesRequired(Event):
    event_type = "loses_required"
    data_schema = schema(closed=True, extra=RELEASE < 3 and NUMBER, required=fields(RELEASE < 1))


class Retyped(Event):
    event_type = "retyped"
    data_schema = schema(extra=NUMBER if RELEASE >= 1 else TEXT, required=["extra"])
    if RELEASE >= 1:
        version = 2

        @classmethod
        def upcast(cls, data, version):
            return data | {"extra": int(data["extra"])}


class RenamedEvent(Event):
    event_type = "new_name" if RELEASE >= 1 else "old_name"
    previous_types = ["app.old_name"] if RELEASE >= 1 else []
    data_schema = schema()


class TaughtEvent(Event):
    event_type = "taught_new" if RELEASE >= 2 else "taught_old"
    previous_types = [[], ["app.taught_new"], ["app.taught_old"], ["app.taught_old"]][RELEASE]
    data_schema = schema()


PAYLOADS = {
    OpenGainsOptional: fields(RELEASE >= 1),
    ClosedGainsOptional: fields(RELEASE >= 2),
    GainsRequired: fields(RELEASE >= 2),
    LosesRequired: fields(RELEASE < 2),
    Retyped: {"extra": 1 if RELEASE >= 1 else "1"},
    RenamedEvent: {},
    TaughtEvent: {},
}


class Recording:
    retries = 0  # So any failure shows as a dead job.

    def done(self, key):
        record(done=f"{type(self).__name__} {key}", release=RELEASE)


class RecordingEvents(Recording):
    def handle_event(self, event):
        assert isinstance(event.data.get("extra", 1), int) or RELEASE == 0
        self.done(event.data["key"])


class RecordingCalls(Recording):
    def perform(self, key):
        self.done(key)


class Everything(RecordingEvents, Subscriber):
    pass


SUBSCRIPTIONS = {Everything: list(PAYLOADS)}

if RELEASE >= 1:

    class Added(RecordingEvents, Subscriber):
        pass

    class ShippedFirst(RecordingEvents, Subscriber):
        urgency = "high"

    SUBSCRIPTIONS[Added] = [OpenGainsOptional]
if RELEASE >= 2:
    SUBSCRIPTIONS[ShippedFirst] = [OpenGainsOptional]

if RELEASE < 2:

    class Removed(Subscriber):
        retired = RELEASE == 1
        if not retired:

            def handle_event(self, event):
                pass


class GainsOptionalArgument(RecordingCalls, ApplicationWorker):
    if RELEASE >= 1:

        def perform(self, key, extra=None):
            self.done(key)


class GainsRequiredArgument(RecordingCalls, ApplicationWorker):
    if RELEASE >= 3:

        def perform(self, key, extra):
            self.done(key)

    elif RELEASE >= 1:

        def perform(self, key, extra=None):
            self.done(key)


class LosesArgument(RecordingCalls, ApplicationWorker):
    if RELEASE < 1:

        def perform(self, key, extra):
            self.done(key)

    elif RELEASE < 3:

        def perform(self, key, extra=None):
            self.done(key)


class Versioned(Recording, ApplicationWorker):
    version = min(RELEASE, 1)

    def perform(self, key):
        self.done(key[0] if self.job_version else key)


class RenamedWorker(RecordingCalls, ApplicationWorker):
    worker_name = "NewName" if RELEASE >= 1 else "OldName"
    previous_names = ["OldName"] if RELEASE >= 1 else []


class TaughtWorker(RecordingCalls, ApplicationWorker):
    worker_name = "TaughtNew" if RELEASE >= 2 else "TaughtOld"
    previous_names = [[], ["TaughtNew"], ["TaughtOld"], ["TaughtOld"]][RELEASE]


class Moved(RecordingCalls, ApplicationWorker):
    queue = "after" if RELEASE >= 1 else "before"


ARGUMENTS = {
    GainsOptionalArgument: fields(RELEASE >= 2),
    GainsRequiredArgument: fields(RELEASE >= 2),
    LosesArgument: fields(RELEASE < 2),
    Versioned: {},
    RenamedWorker: {},
    TaughtWorker: {},
    Moved: {},
}


class Subscriptions(BaseSubscriptions):
    def register(self):
        for worker, events in SUBSCRIPTIONS.items():
            self.store.subscribe(worker, to=events)
        if RELEASE == 0:
            self.store.subscribe(Removed, to=OpenGainsOptional)
            self.store.subscribe(Removed, to=RenamedEvent, delay=3600)


EventStore.configure([Subscriptions])


def publish_a_round(stem):
    """Returns what must now be done."""
    owed = []
    for event, payload in PAYLOADS.items():
        keys = [f"{stem}-{event.__name__}-{n}" for n in range(3)]
        EventStore.publish(event(data={"key": keys[0], **payload}))
        EventStore.publish_group([event(data={"key": key, **payload}) for key in keys[1:]])
        subscribers = [worker for worker, events in SUBSCRIPTIONS.items() if event in events]
        owed += [f"{worker.__name__} {key}" for worker in subscribers for key in keys]
    for worker, arguments in ARGUMENTS.items():
        key = [stem] if worker.version else stem
        worker.perform_in(0.05, key, **arguments)
        owed.append(f"{worker.__name__} {stem}")
    return owed


def publish_until_stopped():
    stopped, rounds = [], 0
    signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
    while not stopped:
        record(owed=publish_a_round(f"{os.getpid()}.{rounds}"))
        rounds += 1
        print("Published a round.", flush=True)
        time.sleep(0.1)
