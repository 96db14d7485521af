"""The outbox with real processes: inbox handlers, workers as relays, namespaces and other releases."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import create_engine, text

from tests.sql.rig import postgres_unless_thorough
from tests.support.apps import app

SHOP = """
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session
from eventstore.contrib.sqlalchemy import metadata

NAMESPACE = os.environ.get("NAMESPACE", "eventstore")

class Note(ApplicationWorker):
    worker_name = "export"
    def perform(self, n):
        record(n=n, namespace=NAMESPACE)

{more}
EventStore.configure(GROUPS, database_url={url!r}, namespace=NAMESPACE)
engine = create_engine({url!r})
"""

KILLED_PUBLISHER = """
metadata.create_all(engine)
commit = engine.dialect.do_commit
engine.dialect.do_commit = lambda connection: (commit(connection), os.kill(os.getpid(), 9))
with engine.begin():
    Note.perform_async(1)
"""

PAYMENTS = """
class Refund(Ping):
    event_type = "refund"

class Refunder(Subscriber):
    def handle_event(self, event):
        record(refund=event.data["by"])

def fail_twice(job):
    if job.attempt < 3:
        raise KeyError

class Plain(Subscriber):
    inbox = True
    def retry_in(self, *_): return 0.01
    def handle_event(self, event):
        EventStore.publish(Refund(data={"by": "plain"}))
        with self.session.begin():
            self.session.execute(text("INSERT INTO payments VALUES ('plain')"))
        self.session.begin()
        EventStore.publish(Refund(data={"by": "rolled back"}))
        self.session.rollback()
        Note.set(outbox=False).perform_async(0)
        fail_twice(self.job)

class Async(Subscriber):
    inbox = True
    def retry_in(self, *_): return 0.01
    async def handle_event(self, event):
        EventStore.publish(Refund(data={"by": "first"}))
        await self.session.execute(text("INSERT INTO payments VALUES ('async')"))
        await EventStore.apublish(Refund(data={"by": "awaited"}))
        EventStore.publish(Refund(data={"by": "not awaited"}))
        fail_twice(self.job)

class Payments(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Refunder, to=Refund)

GROUPS = [*subscribing(Plain, Async), Payments]
"""

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def sql(project, database_url):
    project.write(app(SHOP.format(url=database_url, more="GROUPS = []")))
    engine = create_engine(database_url)

    def run(statement, **values):
        with engine.begin() as connection:
            result = connection.execute(text(statement), values)
            return result.scalars().all() if result.returns_rows else None

    yield run
    engine.dispose()


def wait_until_relayed(project, sql, left=0):
    project.wait_for(lambda: sql("SELECT count(*) FROM eventstore_outbox") == [left])


@postgres_unless_thorough
def test_an_inbox_handler_that_fails_twice_publishes_once(project, database_url, sql, redis_server):
    project.write(app(SHOP.format(url=database_url, more=PAYMENTS)))
    sql("CREATE TABLE payments (kind text)")
    project.python("metadata.create_all(engine); ping()")
    project.worker("--processes", "1")
    project.wait_for(lambda: not redis_server.client.exists("eventstore:jobs"))
    wait_until_relayed(project, sql)
    assert sql("SELECT kind FROM payments ORDER BY kind") == ["async", "plain"]
    refunds = sorted(row["refund"] for row in project.records() if "refund" in row)
    assert (refunds, len(project.records(n=0))) == (["awaited", "first", "not awaited", "plain"], 3)


@postgres_unless_thorough
def test_workers_relay_their_own_namespace_and_doctor_sees_the_rest(project, sql):
    other = {"NAMESPACE": "a-namespace-whose-name-is-much-too-long-for-the-column"}
    for env in {}, other:
        project.python(KILLED_PUBLISHER, env=env, check=False)
    project.worker("--processes", "1")
    wait_until_relayed(project, sql, left=1)
    sql("UPDATE eventstore_outbox SET created_ms = 0")
    assert 'the namespace "a-namespace-whose' in project.cli("doctor", check=False).stdout
    project.worker("--processes", "1", env=other)
    ran = project.wait_for_records(2)
    assert sorted(row["namespace"] for row in ran) == [other["NAMESPACE"], "eventstore"]


@only_sqlite
def test_a_worker_mentions_a_missing_table_once_and_relays_when_it_comes(project, sql):
    worker = project.worker("--processes", "2").wait_for_output("Ready:", times=2)
    worker.wait_for_output("eventstore_outbox does not exist")
    project.python("Note.perform_async(0)\n" + KILLED_PUBLISHER, check=False)
    assert sorted(row["n"] for row in project.wait_for_records(2)) == [0, 1]
    assert worker.output.count("does not exist") <= 2 and "Traceback" not in worker.output


@only_sqlite
def test_a_worker_takes_released_rows_only_if_it_knows_their_workers(project, sql):
    with closing(sqlite3.connect(project.folder / "app.db")) as connection:
        connection.executescript(Path(__file__).with_name("format_1.sql").read_text())
    project.ask("relay", "--create-tables")
    worker = project.worker("--processes", "1")
    wait_until_relayed(project, sql, left=2)
    assert worker.stop() == 0
    assert sql("SELECT id FROM eventstore_outbox ORDER BY id") == ["t1000000000", "t1000000001"]
    assert "name no namespace" in project.cli("doctor", check=False).stdout


@only_sqlite
def test_fields_from_a_newer_release_reach_redis(project, sql, redis_server):
    project.python(KILLED_PUBLISHER, check=False)
    [payload] = sql("SELECT payload FROM eventstore_outbox")
    newer = payload.replace(b'"ticket":{', b'"ticket":{"batch":{"id":"b-1"},"not a name":false,')
    sql("UPDATE eventstore_outbox SET payload = :newer", newer=newer)
    project.cli("relay", "--once")
    [record] = redis_server.client.hvals("eventstore:jobs")
    ticket = json.loads(record.partition(b"\n")[0])
    assert (ticket["batch"], ticket["not a name"]) == ({"id": "b-1"}, False)


@only_sqlite
def test_a_publisher_that_stalls_after_its_commit_leaves_the_row_to_the_relay(project, sql, redis_server):
    project.python("""
        metadata.create_all(engine)
        with engine.begin():
            Note.perform_async(1)
            time.time = itertools.count(time.time(), 60).__next__  # A minute passes between any two steps.
    """)
    assert (redis_server.client.hlen("eventstore:jobs"), sql("SELECT count(*) FROM eventstore_outbox")) == (
        0,
        [1],
    )


@only_sqlite
@pytest.mark.parametrize("imports", ["eventstore, sqlalchemy.orm", "sqlalchemy, eventstore"])
def test_the_publish_that_first_imports_the_app_follows_its_transaction(project, sql, database_url, imports):
    project.cli("relay", "--create-tables")
    service = f"""
import {imports}

class Placed(eventstore.CloudEvent):
    event_category, event_type, data_schema = "orders", "placed", {{"type": "object"}}

with sqlalchemy.create_engine({database_url!r}).begin():
    eventstore.EventStore.publish(Placed(data={{}}))
"""
    project.run("python", "-c", service)
    assert sql("SELECT count(*) FROM eventstore_outbox") == [1]


@only_sqlite
def test_workers_of_another_broker_relay_each_row_once(project, sql, database_url, redis_server):
    source = app(
        SHOP.format(url=database_url, more="GROUPS = []\nfrom dramatiq.brokers.redis import RedisBroker")
    )
    project.write(
        source.replace(
            "namespace=NAMESPACE)\nengine", f"broker=RedisBroker(url={redis_server.url!r}))\nengine"
        )
    )
    project.cli("relay", "--create-tables")
    project.worker("--processes", "2").wait_for_output("Ready:", times=2)
    project.python("""
        with engine.begin():
            Note.bulk_perform_async([(n,) for n in range(100)])
    """)
    project.wait_for_records(100)
    wait_until_relayed(project, sql)
    assert sorted(row["n"] for row in project.records()) == list(range(100))
