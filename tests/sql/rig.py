"""An application in the test's own process, on a real database and a real Redis."""

import json
from contextlib import asynccontextmanager

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import create_async_engine

from eventstore import ApplicationWorker, BaseSubscriptions, CloudEvent, EventStore, Subscriber
from eventstore.contrib.sqlalchemy import metadata
from tests.support import mysql, postgres
from tests.support.internals import Outgoing, application_relay, current_app, run_coroutine

SERVERS = {"postgresql": "postgres", "mysql": "mysql"}  # Their fixtures.
SQLITE = pytest.param("sqlite", marks=pytest.mark.thorough)
MYSQL = pytest.param("mysql", marks=pytest.mark.thorough)

# Tests run on MySQL only with --thorough, but for those with one of the first three marks.
every_database = pytest.mark.parametrize("database_url", ["sqlite", *SERVERS], indirect=True)
every_server = pytest.mark.parametrize("database_url", list(SERVERS), indirect=True)
only_mysql = pytest.mark.parametrize("database_url", ["mysql"], indirect=True)
only_servers = pytest.mark.parametrize("database_url", ["postgresql", MYSQL], indirect=True)
# For a slow test, in which the kind of database plays a small part.
postgres_unless_thorough = pytest.mark.parametrize(
    "database_url", [SQLITE, "postgresql", MYSQL], indirect=True
)
only_postgres = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Ping(CloudEvent):
    event_category = "test"
    event_type = "ping"
    data_schema = {"type": "object"}


class Listener(Subscriber):
    worker_name = "listener"

    def handle_event(self, event):
        pass


class Export(ApplicationWorker):
    worker_name = "export"
    tags = ["far"]

    def perform(self, n):
        pass


def async_url(url):
    for server in mysql, postgres:
        url = url.replace(f"+{server.DRIVER}:", f"+{server.ASYNC_DRIVER}:")
    return url.replace("sqlite:", "sqlite+aiosqlite:")


def ping(n, **data):
    return Ping(data={"n": n, **data})


def queued(server, queue="default"):
    """The `n` of each event or job in a queue, in order."""
    numbers = []
    ids = server.client.lrange(f"eventstore:queue:{queue}", 0, -1)
    for record in server.client.hmget("eventstore:jobs", ids) if ids else ():
        ticket, _, body = record.partition(b"\n")
        body = body or server.client.hget("eventstore:payloads", json.loads(ticket)["p"])
        for value in map(json.loads, body.split(b"\n")):
            numbers.append(value["data"]["n"] if "data" in value else value["args"][0])
    return numbers


class Rig:
    def __init__(self, url, redis):
        self.url, self.redis, self.store = url, redis, None
        self.engine = create_engine(url)
        with self.engine.begin() as connection:
            metadata.create_all(connection)
            connection.execute(text("CREATE TABLE effects (n integer)"))

    def configure(self, *subscribers, when=None, **options):
        class Subscriptions(BaseSubscriptions):
            def register(self):
                for subscriber in subscribers or [Listener]:
                    self.store.subscribe(subscriber, to=Ping, when=when)

        options = {"url": self.redis.url, "database_url": self.url} | options
        self.store = EventStore.configure([Subscriptions], **options)
        return self

    def sql(self, statement):
        with self.engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return result.scalars().all() if result.returns_rows else None

    def queued(self):
        return queued(self.redis)

    def rows(self):
        return self.sql("SELECT count(*) FROM eventstore_outbox")[0]

    def effects(self):
        return self.sql("SELECT n FROM effects ORDER BY n")

    def relay(self):
        return application_relay().once()

    def commit_unsent(
        self, *numbers, publish=lambda n, session: EventStore.publish(ping(n), session=session)
    ):
        """One transaction, of a publisher that stops just after its commit."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Outgoing, "send", lambda *_: None)
            with self.engine.begin() as connection:
                for n in numbers:
                    publish(n, connection)

    @asynccontextmanager
    async def async_engine(self):
        engine = create_async_engine(async_url(self.url))
        yield engine
        await engine.dispose()

    def close(self):
        self.engine.dispose()
        primary = getattr(self.store and current_app().backend, "primary", None)
        for (_, is_async), engine in primary._made.items() if primary else ():
            run_coroutine(engine.dispose()) if is_async else engine.dispose()
