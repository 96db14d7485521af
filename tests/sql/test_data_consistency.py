"""Real jobs, through a real Redis, on a primary whose replica the tests pause and kill."""

import asyncio
import queue

import dramatiq
import pytest
from sqlalchemy import create_engine, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from eventstore import (
    ApplicationWorker,
    BaseSubscriptions,
    CloudEvent,
    ConfigurationError,
    EventStore,
    RetryError,
    Subscriber,
)
from eventstore.contrib.sqlalchemy import metadata
from tests.support.faults import link_to
from tests.support.internals import application_relay, consistency, current_app
from tests.support.kit import advance_clock, overview
from tests.support.waiting import wait_for

HOUR_MS = 3_600_000
LOOK = text("SELECT CASE WHEN pg_is_in_recovery() THEN 'replica' ELSE 'primary' END, count(*) FROM notes")


class Model(DeclarativeBase):
    pass


class Note(Model):
    __tablename__ = "notes"
    id: Mapped[int] = mapped_column(primary_key=True)


def look(session):
    return tuple(session.execute(LOOK).one())


class App:
    """One worker, `Reader`, which reports what `work(session)` returns. Its jobs run only in `results`."""

    def __init__(self, postgres, replica, redis_url):
        self.postgres, self.replica, self.redis_url = postgres, replica, redis_url
        self.link = link_to(redis_url)
        self.engine = create_engine(postgres.url)
        self.reports, self.attempts, self.running = queue.Queue(), [], None
        for tables in (metadata, Model.metadata):
            tables.create_all(self.engine)
        replica.server.catch_up()

    def configure(self, level, *, is_async=False, work=look, **attributes):
        def handle(worker, event):
            self.attempts.append(worker.job.attempt)
            self.reports.put(work(worker.session))

        async def ahandle(worker, event):
            self.attempts.append(worker.job.attempt)
            self.reports.put(await worker.session.run_sync(work))

        class Noted(CloudEvent):
            event_category, event_type, data_schema = "notes", "noted", {"type": "object"}

        attributes |= {"data_consistency": level, "handle_event": ahandle if is_async else handle}
        reader = type("Reader", (Subscriber,), attributes | {"__module__": __name__})

        class Subscriptions(BaseSubscriptions):
            def register(self):
                self.store.subscribe(reader, to=Noted)

        self.event = lambda: Noted(data={})
        self.store = EventStore.configure(
            [Subscriptions], url=self.redis_url, database_url=self.postgres.url, replica_url=self.replica.url
        )

    def write_and_publish(self):
        with Session(self.engine) as session, session.begin():
            EventStore.publish(self.event(), session=session)
            session.add(Note())

    def start(self):
        if self.running is None:
            self.running = dramatiq.Worker(self.store.broker, worker_threads=1, worker_timeout=20)
            self.running.start()

    def results(self, count=1):
        self.start()
        found = [self.reports.get(timeout=30) for _ in range(count)]
        wait_for(lambda: not any(process.running for process in overview(self.link).processes), "the ack")
        assert not overview(self.link).scheduled, "The job failed after its handler."
        return found

    def wait_until_put_off(self):
        self.start()
        wait_for(lambda: overview(self.link).scheduled, "the job to be put off")

    def end_the_wait(self):
        advance_clock(self.link, HOUR_MS)

    def close(self):
        if self.running:
            self.running.stop()
        self.engine.dispose()
        self.link.close()


@pytest.fixture
def app(unconfigured, postgres, replica, redis_server, monkeypatch):
    monkeypatch.setattr(consistency, "DELAY_MS", HOUR_MS)
    app = App(postgres, replica, redis_server.url)
    yield app
    app.close()


both_kinds = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@both_kinds
def test_sticky_uses_the_replica_only_when_it_is_up_and_has_the_publishers_commit(app, is_async, caplog):
    app.configure("sticky", is_async=is_async)
    app.write_and_publish()
    app.replica.server.catch_up()
    assert app.results() == [("replica", 1)]

    app.replica.server.pause()
    app.write_and_publish()
    assert app.results() == [("primary", 2)]

    app.replica.server.kill()
    app.write_and_publish()
    assert app.results() == [("primary", 3)]
    assert "The replica gave no position" in caplog.text


@both_kinds
def test_delayed_waits_once_and_spends_no_retry(app, is_async):
    app.configure("delayed", is_async=is_async, retries=0)
    app.replica.server.pause()
    app.write_and_publish()
    app.wait_until_put_off()
    app.end_the_wait()
    assert app.results() == [("primary", 1)]

    app.write_and_publish()
    app.wait_until_put_off()
    app.replica.server.catch_up()
    app.end_the_wait()
    assert app.results() == [("replica", 2)]
    assert app.attempts == [1, 1]


def test_always_uses_the_primary_and_its_publisher_asks_for_no_position(app):
    app.configure("always")
    app.engine.dispose()
    asyncio.run(EventStore.apublish(app.event()))
    wait_for(lambda: app.postgres.connections() == 0, "no connection")
    assert app.results() == [("primary", 0)]


def test_the_relay_gives_a_row_its_position(app, monkeypatch):
    app.configure("sticky")
    with monkeypatch.context() as patch:
        patch.setattr(current_app().engine(), "recent_failure", lambda shard: "down")
        app.write_and_publish()
    assert not overview(app.link).queues
    assert application_relay().once().relayed == 1
    app.replica.server.catch_up()
    assert app.results() == [("replica", 1)]


def test_a_publish_succeeds_without_the_primary_and_its_job_then_reads_from_it(app):
    app.configure("sticky")
    app.postgres.server.kill()
    EventStore.publish(app.event())
    app.postgres.server.start()
    assert app.results() == [("primary", 0)]


def test_a_job_sees_what_its_dropped_duplicate_needed(app):
    app.configure("delayed", deduplicate="until_executing")
    app.write_and_publish()
    app.replica.server.catch_up()
    app.replica.server.pause()
    app.write_and_publish()
    assert app.results() == [("primary", 2)]
    assert app.attempts == [1]


def test_a_retry_sees_what_the_first_attempt_committed(app):
    def work(session):
        if app.attempts == [1]:
            session.add(Note())
            session.commit()
            session.add(Note())
            session.flush()
            raise RetryError
        return look(session)

    app.configure("sticky", work=work, retry_in=lambda *_: 3000)
    EventStore.publish(app.event())
    app.replica.server.catch_up()
    app.replica.server.pause()
    app.wait_until_put_off()
    app.end_the_wait()
    assert app.results() == [("primary", 1)]


@both_kinds
def test_writes_and_whatever_follows_them_go_to_the_primary(app, is_async):
    writes = [
        lambda session: session.add(Note()) or session.scalars(select(Note)).all(),
        lambda session: session.execute(Note.__table__.insert()),
        lambda session: session.execute(text("INSERT INTO notes DEFAULT VALUES")),
        lambda session: session.execute(select(Note).with_for_update()).all(),
    ]

    def work(session):
        before = look(session)
        writes.pop()(session)
        return before, look(session)

    app.configure("sticky", is_async=is_async, work=work)
    for _ in writes:
        EventStore.publish(app.event())
    app.replica.server.catch_up()
    app.replica.server.pause()

    results = app.results(4)
    assert [before for before, _ in results] == [("replica", 0)] * 4
    assert [after[0] for _, after in results] == ["primary"] * 4
    assert app.postgres.value("SELECT count(*) FROM notes") == 3


def test_a_handler_publishes_through_its_own_session(app):
    def work(session):
        seen = look(session)
        if app.attempts == [1]:
            EventStore.publish(app.event(), session=session)
            session.add(Note())
        return seen

    app.configure("sticky", work=work)
    EventStore.publish(app.event())
    app.replica.server.catch_up()
    app.replica.server.pause()
    assert app.results(2) == [("replica", 0), ("primary", 1)]


def test_later_events_of_a_group_see_the_writes_of_earlier_ones(app):
    app.configure("sticky", work=lambda session: (look(session), session.add(Note()))[0])
    EventStore.publish_group([app.event(), app.event()])
    app.replica.server.catch_up()
    app.replica.server.pause()
    assert app.results(2) == [("replica", 0), ("primary", 1)]


@pytest.mark.parametrize("reads_again", [True, False])
def test_a_replica_that_dies_during_a_job_does_not_fail_it(app, reads_again):
    def work(session):
        before = look(session)
        app.replica.server.kill()
        return [before, look(session)] if reads_again else [before]

    app.configure("sticky", work=work)
    app.write_and_publish()
    app.replica.server.catch_up()
    assert app.results() == [[("replica", 1), ("primary", 1)][: 1 + reads_again]]


def test_without_a_replica_there_is_still_a_session(unconfigured, tmp_path, request):
    seen = []

    class ReportWorker(ApplicationWorker):
        data_consistency = "delayed"

        def perform(self):
            seen.append(self.session.scalar(text("SELECT 1")))

    EventStore.configure([], database_url=f"sqlite:///{tmp_path}/app.db")
    store = request.getfixturevalue("event_store")
    ReportWorker.perform_async()
    store.drain()
    assert seen == [1]


def test_a_replica_needs_postgresql(unconfigured):
    with pytest.raises(ConfigurationError, match="must name PostgreSQL"):
        EventStore.configure([], database_url="sqlite:///a.db", replica_url="sqlite:///b.db")
