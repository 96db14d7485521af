"""A forced replay rebuilds a read model with each event once, whatever jobs are still on their way."""

import json

import pytest
from sqlalchemy import create_engine, text

from eventstore.contrib.sqlalchemy import metadata

APP = """
import os

import kit
from sqlalchemy import text

from eventstore import *


class SoldEvent(CloudEvent):
    event_category, event_type, data_schema = "shop", "sold", {"type": "object"}


class Revenue(Subscriber):
    inbox = "DATABASE" in os.environ
    retries = 10_000

    def retry_in(self, attempt, error):
        return 0.2

    def handle_event(self, event):
        self.session.execute(text("INSERT INTO sales VALUES (:id)"), {"id": event.id})
        kit.record(started=event.id)
        if event.id == "retrying" and not kit.is_open("go"):
            raise ValueError("not yet")
        if event.id == "running":
            kit.wait_until_open("go")


class Plain(Subscriber):
    def handle_event(self, event): ...


class Ordered(Subscriber):
    def ordering_key(self, event):
        return event.subject

    def handle_event(self, event): ...


class Subscriptions(BaseSubscriptions):
    def register(self):
        self.store.subscribe(globals()[os.environ["WORKER"]], to=SoldEvent)


def sell(*ids, subject="a"):
    for id in ids:
        EventStore.publish(SoldEvent(id=id, subject=subject, data={}))


EventStore.configure([Subscriptions], database_url=os.environ.get("DATABASE"))
"""


class Shop:
    def __init__(self, project, cli):
        project.write(APP)
        self._project, self._cli = project, cli

    def status(self):
        return json.loads(self._cli("status", "--json").stdout)

    def replay(self, *flags, **options):
        return self._project.ask("replay", "--to", self._project.env["WORKER"], "--yes", *flags, **options)

    def wait_until_idle(self):
        states = ("ready", "scheduled", "waiting", "running", "dead")
        self._project.wait_for(lambda: not any(map(self.status().get, states)), "the jobs to finish")


@pytest.fixture
def shop(project, cli):
    return Shop(project, cli)


@pytest.fixture
def sql(project, postgres):
    project.env |= {"WORKER": "Revenue", "DATABASE": postgres.url}
    engine = create_engine(postgres.url)

    def run(statement):
        with engine.begin() as connection:
            result = connection.execute(text(statement))
            return sorted(result.scalars()) if result.returns_rows else None

    metadata.create_all(engine)
    run("CREATE TABLE sales (id text)")
    yield run
    engine.dispose()


def test_with_an_inbox_each_event_is_handled_once_more(shop, project, cli, sql):
    project.worker("--processes", "1")
    project.python("sell('done', 'done too', 'running', 'retrying')")
    project.wait_for(lambda: len(sql("SELECT id FROM sales")) == 2)
    project.wait_for_records(1, started="running")
    project.wait_for_records(2, started="retrying")
    cli("defer", "app.Revenue")
    project.python("sell('waiting', 'waiting')")
    everything = ["done", "done too", "retrying", "running", "waiting"]

    sql("DELETE FROM sales")
    first = shop.replay("--force")
    assert "unfinished jobs for 3 events" in first.stderr
    assert "It is deferred" in first.stderr
    assert json.loads(shop.replay("--force", "--json").stdout)["pending"] == 5
    project.open("go")
    cli("resume", "app.Revenue")
    shop.wait_until_idle()
    assert sql("SELECT id FROM sales") == everything

    sql("DELETE FROM sales")
    unforced = shop.replay()
    assert unforced.stdout == "Replayed 0 events to app.Revenue. Its inbox skips 6.\n"
    assert "pass --force" in unforced.stderr
    shop.replay("--force")
    shop.wait_until_idle()
    assert sql("SELECT id FROM sales") == everything


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_with_no_inbox_a_pending_event_is_left_to_its_job(shop, project, cli, flags):
    project.env["WORKER"] = "Plain"
    project.python("sell('gone')")
    cli("jobs", "remove", "app.Plain")
    project.python("EventStore.publish_group([SoldEvent(data={}) for _ in range(3)])")
    assert "3 events. Those are left to their jobs." in shop.replay(*flags, "--dry-run").stderr
    assert shop.replay(*flags).stdout == "Replayed 1 event to app.Plain.\n"
    assert shop.replay(*flags).stdout == "Replayed 0 events to app.Plain.\n"
    assert shop.status()["ready"] == 2

    cli("drop", "app.Plain")
    assert "would discard what is replayed" in shop.replay(exits=2).stderr
    assert shop.status()["ready"] == 2


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_rebuild_that_would_be_out_of_order_is_refused(shop, project, cli, flags):
    project.env["WORKER"] = "Ordered"
    project.python("sell('first')")
    cli("jobs", "remove", "app.Ordered")
    project.python("sell('unrelated', subject='b')")
    assert "Would replay 1 event" in shop.replay(*flags, "--dry-run").stdout
    project.python("sell('second')")
    refused = shop.replay(*flags, exits=1)
    assert "before older events" in refused.stderr
    assert (shop.status()["ready"], shop.status()["waiting"]) == (2, 0)
