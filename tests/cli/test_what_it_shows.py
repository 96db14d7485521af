"""The commands tell the truth about renamed workers, unserved queues and event types."""

import json
import re

import httpx
import pytest

APP = """
import os

import kit
from eventstore import *


class OrderPlacedEvent(CloudEvent):
    event_category, event_type, data_schema = "orders", "placed", {"type": "object"}


class InvoiceSentEvent(CloudEvent):
    event_category, event_type, data_schema = "billing", "invoice_sent", {"type": "object"}


class RefundedEvent(CloudEvent):
    event_category, event_type, data_schema = "billing", "money_back", {"type": "object"}


class Index(Subscriber):
    worker_name = os.environ.get("NAME", "shop.Index")
    previous_names = [] if "NAME" in os.environ else ["shop.Older", "shop.Old"]
    concurrency_limit = 1

    def handle_event(self, event):
        kit.record(started=event.id)
        kit.wait_until_open("index")


class Mail(ApplicationWorker):
    urgency = "high"
    version = int(os.environ.get("VERSION", 0))

    def perform(self): ...


class Subscriptions(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Index, to=OrderPlacedEvent)


EventStore.configure([Subscriptions])
"""


@pytest.fixture(autouse=True)
def app(project):
    project.write(APP)


def as_json(cli, *command, **options):
    return json.loads(cli(*command, "--json", **options).stdout)


def publish(project, ids, **env):
    project.python(f"for id in {ids}: EventStore.publish(OrderPlacedEvent(id=str(id), data={{}}))", env=env)


def dashboard(project, path):
    running = project.start("eventstore", "dashboard", "--port", "0").wait_for_output("is at")
    page = httpx.get(re.search(r"http://\S+", running.output)[0] + path, trust_env=False, timeout=60)
    return " ".join(re.sub(r"<[^>]*>", " ", page.text).replace("&#34;", '"').split())


def test_a_renamed_workers_parked_jobs_are_waiting_everywhere(project, cli):
    def reason(id):
        [delivery] = as_json(cli, "explain", id)["deliveries"]
        assert delivery["state"] == "waiting"
        return delivery["reason"]

    publish(project, range(40), NAME="shop.Old")
    publish(project, ["rare"], NAME="shop.Older")
    publish(project, range(40, 43))
    worker = project.worker("--processes", "1")
    project.wait_for(lambda: as_json(cli, "status")["waiting"] == 43)
    assert "concurrency limit of 1" in reason("rare")
    assert "waiting Index" in dashboard(project, "event?id=7").replace("Old", "Index")
    assert as_json(cli, "jobs", "remove", "shop.Index", "--dry-run")["jobs"] == {"waiting": 43}

    # With no app, the class's name and the old names are learnt from Redis.
    assert "shop.Index is deferred" in cli("defer", "Index").stdout
    status = as_json(cli, "status")
    assert (status["ready"], [gate["worker"] for gate in status["gates"]]) == (0, ["shop.Index"])

    project.open("index")
    assert worker.stop() == 0
    assert "its worker is deferred" in reason("rare")
    assert as_json(cli, "queues", "migrate", "default", "other", "--dry-run")["jobs"] == {"waiting": 43}
    publish(project, range(100, 400))  # Too many to look through for a job.
    assert "its worker is deferred" in reason("7")
    assert "ready" not in as_json(cli, "jobs", "remove", "shop.Old", "--dry-run")["jobs"]


def test_with_no_app_a_switch_finds_a_worker_by_its_class_or_says_that_it_did_not(project, cli):
    publish(project, [1])
    assert "shop.Index is deferred" in cli("defer", "Index").stdout
    assert 'No worker named "Indx"' in cli("resume", "Indx").stderr
    publish(project, [2], NAME="other.Index")
    assert "could be other.Index or shop.Index" in cli("drop", "Index", exits=2).stderr


def test_doctor_sees_an_unserved_queue_of_only_scheduled_or_held_jobs(project, cli):
    def unserved():
        return [each["message"] for each in as_json(cli, "doctor", exits=1) if each["check"] == "listener"]

    project.python("Mail.perform_async()", env={"VERSION": "2"})
    worker = project.worker("--processes", "1")
    project.wait_for(lambda: as_json(cli, "status")["held"] == 1)
    assert unserved() == []
    assert worker.stop() == 0

    project.worker("--processes", "1", "--queues", "default")
    [message] = unserved()
    assert 'The queue "urgent" has 1 job (1 held), and no worker listens' in message

    cli("jobs", "remove", "app.Mail")
    project.python(
        """
        for n in range(1_200):
            Index.perform_in(3600 + n, OrderPlacedEvent(data={"q": "decoy"}))
        Mail.perform_in(4200)
        """
    )
    [message] = unserved()
    assert 'The queue "urgent" has 1 job (1 scheduled), and no worker listens' in message


def test_a_type_is_found_by_its_class_and_an_unknown_one_is_refused(project, cli):
    publish(project, ["order"])
    project.python('EventStore.publish(InvoiceSentEvent(id="invoice", data={}))')
    assert " order " in project.cli("log", "--type", "OrderPlacedEvent").stdout
    assert project.cli("log", "--type", "RefundedEvent").stderr == "No events match.\n"
    for command in (["log"], ["log", "--follow"], ["replay", "--to", "Index"]):
        refused = project.cli(*command, "--type", "OrderPlacdEvent", check=False)
        assert (refused.returncode, 'Did you mean "OrderPlacedEvent"?' in refused.stderr) == (2, True)
    assert 'Did you mean "OrderPlacedEvent"?' in dashboard(project, "events?type=OrderPlacdEvent")

    # With no app.
    for name, id in (("OrderPlacedEvent", "order"), ("InvoiceSentEvent", "invoice")):
        assert as_json(cli, "log", "--type", name)["id"] == id
    for mistake in ("orders.placd", "OrderPlacdEvent"):
        refused = cli("log", "--type", "InvoiceSentEvent", "--type", mistake, exits=2)
        assert 'Did you mean "orders.placed"?' in refused.stderr
    project.python("EventStore.publish(RefundedEvent(data={}))")
    assert "pass --app" in cli("log", "--type", "RefundedEvent", exits=2).stderr
