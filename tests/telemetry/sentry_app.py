"""An application that does nothing for Sentry but call `init`, and ways to read what the real SDK sends."""

INIT = """
import contextlib, logging, os, json, sentry_sdk, threading
from sentry_sdk.integrations.logging import LoggingIntegration
from kit import record

class Ledger(sentry_sdk.Transport):
    held, requests = [], threading.Semaphore(0)

    def capture_envelope(self, envelope):
        self.held += [(item.type, json.loads(item.get_bytes())) for item in envelope.items]
        if not os.environ.get("SEND_ONLY_AT_FLUSH"):
            self.flush()
        if any(item.type == "span" and b'"request"' in item.get_bytes() for item in envelope.items):
            self.requests.release()

    def flush(self, *args, **kwargs):
        while self.held:
            kind, body = self.held.pop(0)
            record(sent=kind, body=body)

integrations = [LoggingIntegration(event_level=logging.ERROR)]
for name in ("dramatiq.DramatiqIntegration", "sqlalchemy.SqlalchemyIntegration"):
    try:
        integrations.append(__import__("pkgutil").resolve_name(f"sentry_sdk.integrations.{name}")())
    except AttributeError:  # An early SDK has none for Dramatiq.
        pass

# The others import every library that is installed, which is slow.
sentry_sdk.init(
    transport=Ledger(), traces_sample_rate=1, auto_enabling_integrations=False, integrations=integrations,
    release="1", **json.loads(os.environ.get("SENTRY_OPTIONS", "{}")),
)
sentry_sdk.set_tag("region", "north")

@contextlib.contextmanager
def request():
    is_streamed = not sentry_sdk.VERSION.startswith("2.") or "stream" in os.environ.get("SENTRY_OPTIONS", "")
    with (sentry_sdk.traces.start_span if is_streamed else sentry_sdk.start_transaction)(name="request"):
        yield
    # At exit, the SDK drops the spans that its thread has just taken to send.
    assert not is_streamed or Ledger.requests.acquire(timeout=30)
"""

APP = """
import asyncio, json, logging, os, threading, time
import sentry_sdk, sqlalchemy, sqlalchemy.orm
import eventstore
from eventstore import *
from kit import record, wait_until_open

log = logging.getLogger("shop")
engine = sqlalchemy.create_engine("sqlite:///shop.db")

class Placed(CloudEvent):
    event_category, event_type, data_schema = "shop", "placed", {"type": "object"}

class Paid(CloudEvent):
    event_category, event_type, data_schema = "shop", "paid", {"type": "object"}
    hidden_fields = ["card"]

def leave_marks(name):
    sentry_sdk.set_user({"id": name})
    sentry_sdk.set_tag(name, "yes")
    sentry_sdk.add_breadcrumb(message=name)

class Quick:
    retries = 2

    def retry_in(self, attempt, error):
        return 0

class Pack(Quick, Subscriber):
    feature_category = "packing"

    def handle_event(self, event):
        leave_marks(event.id)
        if event.data.get("fail"):
            raise ValueError(event.id)
        if event.data.get("then"):
            Export.perform_async(event.data["then"])

class Mail(Quick, Subscriber):
    retries = 0

    async def handle_event(self, event):
        leave_marks(event.id)
        await asyncio.sleep(0.01)
        if event.data.get("fail"):
            raise KeyError(event.id)

class Export(Quick, ApplicationWorker):
    def perform(self, what, *more):
        del more
        if what == "fail" or (what == "flaky" and self.job.attempt == 1):
            raise OSError(what)
        record(exported=what)

class Charge(Quick, Subscriber):
    def handle_event(self, event):
        card = event.data["card"]
        log.warning("Charging %s", card, extra={"card": card})
        with engine.connect() as connection:
            connection.execute(sqlalchemy.text(f"select '{card}', :card"), {"card": card})
        if self.job.attempt == 1:
            thread = threading.Thread(target=log.error, args=[f"Trouble with {card}"])
            thread.start()
            thread.join()
        try:
            int(card)
        except ValueError as error:
            if self.job.attempt == 2:
                sentry_sdk.capture_exception()
            refusal = RuntimeError(f"Declined {card}")
            refusal.add_note(card)
            raise refusal from error

class Audit(Subscriber):
    def handle_event(self, event):
        pass

def broken_condition(event):
    return event.data.get("audit") and {}[event.data["card"]]

class Subscriptions(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Pack, to=Placed)
        self.store.subscribe(Mail, to=Placed, when=lambda event: event.data.get("mail"))
        self.store.subscribe(Charge, to=Paid)
        self.store.subscribe(Audit, to=Paid, when=broken_condition)
"""


def sent(project, kind):
    return [row["body"] for row in project.records(sent=kind)]


def errors(project, worker=None):
    return [
        each for each in sent(project, "event") if worker in (None, each["tags"].get("eventstore.worker"))
    ]


def raised(event):
    return [(each["type"], each["value"]) for each in event["exception"]["values"]]


def crumbs(event):
    return event.get("breadcrumbs", {}).get("values", [])


def root_spans(project):
    """In one shape, whether they were streamed or sent as transactions."""
    streamed = [span for batch in sent(project, "span") for span in batch["items"] if span["is_segment"]]
    whole = [
        each["contexts"]["trace"] | {"name": each["transaction"]} for each in sent(project, "transaction")
    ]
    return streamed + whole
