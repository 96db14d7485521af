"""Everything that uses the database, through a real PgBouncer in transaction mode."""

import pytest
from sqlalchemy import create_engine, text

from eventstore import ApplicationWorker, EventStore
from eventstore.contrib.sqlalchemy import metadata
from tests.contrib.django.conftest import Site
from tests.support.apps import app
from tests.support.kit import run_jobs
from tests.support.pgbouncer import PgBouncer
from tests.support.postgres import DRIVER, PostgresReplica

EVENTS = 12  # psycopg prepares a statement that it has run five times.
OWN_ENGINE = {"connect_args": {"prepare_threshold": None}} if DRIVER == "psycopg" else {}

APP = """
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session
from eventstore.contrib.postgres import AutovacuumRunning, ReplicationLag, WalGrowth

ADD = text("INSERT INTO effects VALUES (:who, :n) RETURNING who")
WHERE = text("SELECT pg_is_in_recovery()")
SIGNALS = [
    AutovacuumRunning("quiet"), ReplicationLag(max_bytes=10**12), WalGrowth(max_bytes_per_second=10**12)
]

class Onward(ApplicationWorker):
    defer_on = SIGNALS

    def perform(self, n):
        record(onward=n)

class Once(Subscriber):
    inbox = True

    def handle_event(self, event):
        self.session.execute(ADD, dict(event.data, who="sync"))
        Onward.perform_async(event.data["n"])

class AsyncOnce(Once):
    async def handle_event(self, event):
        assert await (await self.session.stream_scalars(text("SELECT 'sync'::who"))).all() == ["sync"]
        await self.session.execute(ADD, dict(event.data, who="async"))
        await Onward.aenqueue(event.data["n"])

class Reader(Subscriber):
    data_consistency = "sticky"

    def handle_event(self, event):
        record(on_the_replica=self.session.scalar(WHERE))

class AsyncReader(Reader):
    async def handle_event(self, event):
        record(on_the_replica=await self.session.scalar(WHERE))

class Seen(Projection):
    def reset(self):
        self.session.execute(text("DELETE FROM effects WHERE who = 'projection'"))

    def handle_event(self, event):
        self.session.execute(ADD, dict(event.data, who="projection"))

groups = subscribing(Once, AsyncOnce, Reader, AsyncReader, Seen)
EventStore.configure(groups, database_url={ours!r}, replica_url={replica!r}, history=True)
engine = create_engine({theirs!r}, **{options!r})
"""

PUBLISH = f"""
for n in range({EVENTS}):
    with Session(engine) as session, session.begin():
        ping(n=-1)
        session.rollback()
    event = Ping(data={{"n": n}})
    with engine.begin() if n % 2 else Session(engine).begin():
        EventStore.publish_group([event, event])
assert [each.data["n"] for each in EventStore.history()] == list(range({EVENTS}))
assert [signal() for signal in SIGNALS * 6] == [None] * 18
"""


@pytest.fixture
def bouncer(postgres, replica):
    """No pool has the name of its database. The test fails even if the library gets over a lost statement."""
    servers = postgres.server, replica.server
    logged = [len(server.log()) for server in servers]
    with PgBouncer(web=[postgres], jobs=[postgres], copy=[replica]) as bouncer:
        yield bouncer
    for server, start in zip(servers, logged, strict=True):
        assert "prepared statement" not in server.log()[start:]


def stop_once_relayed(worker, postgres, project):
    rows = "SELECT (SELECT count(*) FROM eventstore_outbox) + (SELECT count(*) FROM eventstore_jobs)"
    project.wait_for(lambda: not postgres.value(rows), "the relay to finish")
    assert worker.stop() == 0


def test_with_sqlalchemy(bouncer, postgres, replica, project):
    urls = {"ours": bouncer["jobs"].async_url, "replica": bouncer["copy"].url, "theirs": bouncer["web"].url}
    project.write(app(APP.format(**urls, options=OWN_ENGINE)))
    # asyncpg looks an enum up with a statement of its own, between preparing the handler's and running it.
    postgres.query("CREATE TYPE who AS ENUM ('async', 'projection', 'sync')")
    postgres.query("CREATE TABLE effects (who who, n integer); CREATE TABLE quiet ()")
    project.ask("relay", "--create-tables", "--once")
    project.python(PUBLISH)
    replica.server.catch_up()
    worker = project.worker("--processes", "1", "--threads", "2")

    expected = [(who, n) for who in ("async", "projection", "sync") for n in range(EVENTS)]
    project.wait_for(lambda: postgres.query("SELECT * FROM effects ORDER BY 1, 2") == expected, "the effects")
    project.wait_for_records(4 * EVENTS, on_the_replica=True)
    stop_once_relayed(worker, postgres, project)
    assert sorted(row["onward"] for row in project.records() if "onward" in row) == sorted(
        [*range(EVENTS)] * 2
    )


REPORTS = """
from kit import record
from eventstore import BaseSubscriptions, Projection
from shop.events import Paid
from shop.models import Entry

class Names(Projection):
    def reset(self):
        Entry.objects.filter(name__startswith="seen").delete()

    def handle_event(self, event):
        Entry.objects.create(name=f"seen {event.data['name']}")

class Group(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Names, to=Paid)
"""


@pytest.mark.thorough
def test_with_django(bouncer, postgres, replica, project):
    site = Site(project)
    project.write(REPORTS, "reports.py")
    kept = {"CONN_MAX_AGE": None}
    site.set(
        DATABASES={"default": bouncer["web"].django | kept, "copy": bouncer["copy"].django | kept},
        EVENTSTORE={"replica": "copy", "history": True, "groups": ["reports.Group"]},
    )
    site.python(
        f"""
        from eventstore.contrib.postgres import ReplicationLag
        for n in range({EVENTS}):
            with transaction.atomic():
                EventStore.publish(Paid.of("lost"))
                transaction.set_rollback(True)
            with transaction.atomic():
                EventStore.publish_group([Paid.of(str(n))] * 2)
                Sticky.perform_async(Entry.objects.create(name=f"read {{n}}").name)
            assert ReplicationLag(max_bytes=10**12)() is None
        assert len(list(EventStore.history())) == {EVENTS}
        """,
        migrate=True,
    )
    replica.server.catch_up()
    worker = site.start("worker", "--processes=1", "--threads=2")

    expected = sorted((f"{who} {n}",) for who in ("async", "read", "seen", "sync") for n in range(EVENTS))
    project.wait_for(lambda: sorted(postgres.query("SELECT name FROM shop_entry")) == expected, "the effects")
    project.wait_for_records(EVENTS, by="Sticky", read="copy")
    stop_once_relayed(worker, postgres, project)
    assert len(site.noted()) == 2 * EVENTS


def test_a_pool_of_another_database_is_not_joined_though_it_has_an_outbox(
    postgres, redis_server, unconfigured
):
    class Task(ApplicationWorker):
        def perform(self): ...

    with postgres.server.database() as other, PgBouncer(ours=[postgres], other=[other]) as bouncer:
        EventStore.configure([], url=redis_server.url, database_url=postgres.url)
        for name, sent_at_once in ("ours", 0), ("other", 1):
            engine = create_engine(bouncer[name].url, **OWN_ENGINE)
            metadata.create_all(engine)
            with engine.begin() as connection:
                Task.perform_async()
                connection.rollback()
            engine.dispose()
            assert redis_server.client.hlen("eventstore:jobs") == sent_at_once


@pytest.mark.thorough
def test_of_a_pools_replicas_a_job_reads_the_one_that_was_asked(
    postgres, replica, redis_server, unconfigured
):
    seen = []

    class Reader(ApplicationWorker):
        data_consistency = "sticky"

        def perform(self):
            seen.append(self.session.execute(text("SELECT pg_is_in_recovery(), count(*) FROM notes")).one())

    postgres.query("CREATE TABLE notes (n integer)")
    with (
        PostgresReplica(postgres.server) as behind,
        PgBouncer(copy=[replica, postgres.on(behind)]) as bouncer,
    ):
        behind.pause()
        postgres.query("INSERT INTO notes VALUES (1)")
        engine = create_engine(bouncer["copy"].url, **OWN_ENGINE)
        with engine.begin() as first, engine.begin() as second:  # So that the pool has a connection to each.
            assert {each.scalar(text("SELECT count(*) FROM notes")) for each in (first, second)} <= {0, 1}
        engine.dispose()
        EventStore.configure(
            [], url=redis_server.url, database_url=postgres.url, replica_url=bouncer["copy"].url
        )
        Reader.bulk_perform_async([()] * EVENTS)
        replica.server.catch_up()
        run_jobs()
    assert len(seen) == EVENTS and {count for _, count in seen} == {1}
