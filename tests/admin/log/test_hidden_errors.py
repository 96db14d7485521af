"""The error of an event that has hidden fields shows its class and frames, and nothing that it says."""

import json

from tests.support.apps import app

APP = """
    import json, logging, sys, traceback, urllib.parse
    import dramatiq, pydantic

    class Paid(CloudEvent):
        event_category = "test"
        event_type = "paid"
        data_schema = {"type": "object"}
        hidden_fields = ["name", "cvv"]

    class Short(pydantic.BaseModel):
        name: int

    class Picky(Exception):
        def __new__(cls, code, text):
            return super().__new__(cls, code, text)

    def chained(name):
        try:
            {}[name]
        except KeyError as error:
            error.add_note(name)
            raise RuntimeError("lookup") from error

    def fail(error):
        raise error

    WAYS = {
        "long": lambda d: fail(ValueError("x" * 495 + d["name"] + "y" * 600)),
        "escaped": lambda d: fail(ValueError(json.dumps(d))),
        "quoted": lambda d: fail(ValueError(urllib.parse.quote(d["name"]))),
        "short": lambda d: fail(ValueError(d["cvv"])),
        "pydantic": lambda d: Short(name=d["name"] * 20),
        "chained": lambda d: chained(d["name"]),
        "group": lambda d: fail(ExceptionGroup(d["name"], [ValueError(d["cvv"])])),
        "picky": lambda d: fail(Picky(1, d["name"])),
        "syntax": lambda d: compile(d["name"] + " ?", "input", "exec"),
    }

    class Plain(Subscriber):
        retries = 0

        def handle_event(self, event):
            secret = event.data["name"]
            WAYS[event.data["way"]](event.data)

        def retries_exhausted(self, error):
            raise error

    class Async(Plain):
        async def handle_event(self, event):
            super().handle_event(event)

    def track(error, job):
        logging.exception("In the tracker")
        seen = traceback.TracebackException.from_exception(error, capture_locals=True)
        record(tracked="".join(seen.format()) + repr((error, error.args, vars(error), job.args)),
               is_value_error=isinstance(error, ValueError))

    async def track_later(error, job):
        await asyncio.sleep(0)
        track(error, job)

    def on_error(error, job):
        return (track_later if job.worker_name.endswith("Async") else track)(error, job)

    class Subscriptions(BaseSubscriptions):
        def register(self):
            self.store.subscribe(Plain, to=Paid)
            self.store.subscribe(Async, to=Paid)

    class Tracker(dramatiq.Middleware):
        def after_process_message(self, broker, message, *, result=None, exception=None):
            raise RuntimeError(logging.warning("In middleware: %r %s", exception, message.asdict()))

    EventStore.configure([Subscriptions], on_error=on_error, middleware=[Tracker()])
"""
PUBLISH = """
    for way in WAYS:
        EventStore.publish(Paid(data={"way": way, "name": "Zqx Müller", "cvv": "wvj"}, id=way))
"""


def test_no_encoding_of_a_hidden_value_reaches_a_command_a_log_or_a_tracker(project):
    project.write(app(APP))
    project.python(PUBLISH)
    worker = project.worker("--log-payloads")
    project.wait_for_records(18)
    worker.stop()

    shown = project.cli("dead", "show", "--all").stdout
    assert "ValueError: [hidden]" in shown and "KeyError: [hidden]" in shown and "in chained" in shown
    tracked = project.records()
    assert any(row["is_value_error"] and "in handle_event" in row["tracked"] for row in tracked)
    outputs = [shown, worker.output, json.dumps(tracked), project.cli("dead", "list").stdout]
    for text in (*outputs, project.cli("explain", "escaped").stdout):
        assert "[hidden]" in text and "Zqx" not in text and "wvj" not in text

    def found_by(text):
        return len(json.loads(project.cli("dead", "list", "--error", text, "--json").stdout))

    assert (found_by("Zqx"), found_by("ValidationError")) == (0, 2)
    revealed = project.cli("dead", "show", "--error", "RuntimeError", "--reveal").stdout
    assert "lookup" in revealed and "KeyError: 'Zqx Müller'" in revealed
