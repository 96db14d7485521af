import asyncio
import sqlite3
import threading
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from sqlalchemy import create_engine, event, text
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from eventstore import ConfigurationError, EventStore, PublishError
from eventstore.contrib.sqlalchemy import metadata
from eventstore.testing import IsolatedStore, enqueue_job, not_publish_event, publish_event
from tests.sql.rig import Export, Ping, every_database, every_server, only_postgres, only_sqlite, ping
from tests.support.internals import Client, current_app, dialects


@contextmanager
def connection_of_a_session(engine):
    with Session(engine) as session, session.begin():
        yield session.connection()


@every_database
def test_a_commit_sends_in_order_and_the_relay_only_prunes(rig):
    rig.configure(when=lambda event: event.data["n"] != 0)
    expected = []
    for session in (Session(rig.engine), scoped_session(sessionmaker(rig.engine)), rig.engine.connect()):
        EventStore.publish(ping(9), session=session)
        session.rollback()
        EventStore.publish(ping(0), session=session)
        EventStore.publish(ping(1), session=session)
        EventStore.publish_group([ping(2), ping(3)], session=session)
        job_id = Export.set(session=session).perform_async(4)
        Export.set(session=session).bulk_perform_async([(5,), (6,)])
        assert rig.queued() == expected
        session.commit()
        session.commit()
        session.close()
        expected += [1, 2, 3, 4, 5, 6]
        assert rig.queued() == expected
        assert rig.redis.client.hexists("eventstore:jobs", job_id)

    rig.redis.client.delete("eventstore:jobs", "eventstore:queue:default")  # As if they had all run.
    assert rig.relay().relayed == 15
    assert (rig.queued(), rig.rows()) == ([], 0)
    assert not rig.redis.client.exists("eventstore:receipts")
    assert rig.redis.client.pttl("eventstore:relayed") > 0


@every_database
def test_async_sessions_and_connections_send_off_the_loop(rig, monkeypatch):
    rig.configure()
    threads, send = set(), Client.send
    monkeypatch.setattr(Client, "send", lambda *args: threads.add(threading.current_thread()) or send(*args))

    async def main():
        async with rig.async_engine() as engine:
            for opened in (AsyncSession(engine), engine.connect()):
                async with opened as session:
                    await EventStore.apublish(ping(9), session=session)
                    await session.rollback()
                    await EventStore.apublish(ping(1), session=session)
                    await EventStore.apublish_group([ping(2)], session=session)
                    await Export.set(session=session).aenqueue(3)
                    with pytest.raises(ConfigurationError, match="await apublish"):
                        EventStore.publish(ping(9), session=session)
                    await session.commit()

    asyncio.run(main())
    assert rig.queued() == [1, 2, 3] * 2
    assert threading.current_thread() not in threads


@only_sqlite
def test_a_timeout_during_the_send_leaves_the_session_usable(rig, monkeypatch):
    rig.configure()
    release = threading.Event()

    async def main():
        loop = asyncio.get_running_loop()

        def hang(*args):
            loop.call_soon_threadsafe(timeout.reschedule, 0)
            release.wait(30)

        async with rig.async_engine() as engine, engine.connect() as connection:
            session = AsyncSession(connection)
            await EventStore.apublish(ping(1), session=session)
            monkeypatch.setattr(Client, "send", hang)
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(None) as timeout:
                    await session.commit()
                    await asyncio.sleep(30)
            release.set()
            assert await session.scalar(text("SELECT count(*) FROM eventstore_outbox")) == 1

    asyncio.run(main())


@every_database
def test_only_the_outermost_commit_sends_and_only_what_survived(rig):
    rig.configure()
    with rig.engine.connect() as outer:
        outer.begin()
        with Session(outer, join_transaction_mode="create_savepoint") as session:
            with session.begin_nested():
                EventStore.publish(ping(1), session=session)
            with suppress(KeyError), session.begin_nested():
                with session.begin_nested():
                    EventStore.publish(ping(8), session=session)
                raise KeyError
            session.commit()
        outer.execute(text("SAVEPOINT mine"))
        EventStore.publish(ping(9), session=outer)
        outer.execute(text("rollback to savepoint mine"))
        EventStore.publish(ping(2), session=outer)
        assert rig.queued() == []
        outer.commit()

        with outer.begin_nested():
            if outer.dialect.driver != "mysqldb":  # It does not tell whether the commit has happened.
                assert rig.queued() == [1, 2]
            EventStore.publish(ping(9), session=outer)
        outer.rollback()
        outer.execute(text("SELECT 1"))
        outer.commit()
    rig.relay()
    assert rig.queued() == [1, 2]


@only_sqlite
def test_another_writer_cannot_fail_a_transaction_that_has_read_in_a_savepoint(rig):
    rig.configure()
    writer = sqlite3.connect(rig.engine.url.database, timeout=0)
    with closing(writer), Session(rig.engine) as session, session.begin(), session.begin_nested():
        session.execute(text("SELECT n FROM effects")).all()
        with suppress(sqlite3.OperationalError):
            writer.execute("BEGIN IMMEDIATE")
        EventStore.publish(ping(1), session=session)
    assert rig.queued() == [1]


def test_an_earlier_commit_hook_that_raises_stops_nothing(rig):
    rig.configure()
    session = Session(rig.engine)
    event.listen(session, "after_commit", lambda session: 1 / 0)
    EventStore.publish(ping(1), session=session)
    with pytest.raises(ZeroDivisionError):
        session.commit()
    session.close()
    assert rig.queued() == [1]


@only_postgres
def test_a_commit_that_fails_or_silently_rolls_back_sends_nothing(rig):
    rig.configure().sql("CREATE TABLE once (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    with Session(rig.engine) as session:
        session.execute(text("INSERT INTO once VALUES (1), (1)"))
        EventStore.publish(ping(1), session=session)
        with pytest.raises(IntegrityError):
            session.commit()
    for begin in rig.engine.begin, partial(connection_of_a_session, rig.engine):
        with begin() as connection:
            EventStore.publish(ping(2), session=connection)
            with suppress(DBAPIError):
                connection.execute(text("SELECT 1 / 0"))
        with begin() as connection:
            EventStore.publish(ping(3), session=connection)
            with suppress(Exception):
                connection.connection.cursor().execute("SELECT 1 / 0")
    assert (rig.queued(), rig.rows()) == ([], 0)


@pytest.mark.parametrize("rolls_back", [False, True])
def test_a_commit_that_a_listener_refuses_sends_nothing(rig, rolls_back):
    def refuse(connection):
        if rolls_back:
            connection.connection.rollback()
        raise KeyError

    event.listen(rig.configure().engine, "commit", refuse)
    for make in sessionmaker(rig.engine), rig.engine.connect:
        for goes_on in False, True:
            with make() as session:
                EventStore.publish(ping(1), session=session)
                with pytest.raises(KeyError):
                    session.commit()
                session.rollback()
                if goes_on:
                    session.execute(text("SELECT 1"))
    event.remove(rig.engine, "commit", refuse)
    assert (rig.queued(), rig.rows()) == ([], 0)


@only_postgres
def test_a_connection_sends_when_it_goes_on_or_closes_and_only_what_has_committed(rig):
    rig.configure().sql("CREATE TABLE once (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    with rig.engine.connect() as connection:
        for n in 1, 2:
            connection.execute(text("INSERT INTO once VALUES (1), (1)"))
            joined = Session(connection)
            EventStore.publish(ping(9), session=joined)
            with pytest.raises(IntegrityError):
                connection.commit()
            connection.rollback()
            joined.commit()  # It has nothing left to commit, and reports success.
            EventStore.publish(ping(n), session=connection)
            connection.commit()
        assert rig.queued() == [1]
    assert (rig.queued(), rig.rows()) == ([1, 2], 2)
    assert rig.engine.dialect.do_commit.__func__ is type(rig.engine.dialect).do_commit


@only_postgres
def test_a_failure_is_noticed_with_a_driver_that_has_no_status(rig, monkeypatch):
    monkeypatch.setattr(dialects, "_libpq_status", lambda driver: None)  # As with asyncpg.
    rig.configure()
    for divisor in 0, 1:
        with Session(rig.engine) as session, session.begin(), suppress(Exception):
            EventStore.publish(ping(divisor), session=session)
            session.connection().connection.cursor().execute(f"SELECT 1 / {divisor}")
    assert (rig.queued(), rig.rows()) == ([1], 1)


@every_database
def test_a_rollback_on_the_drivers_connection_takes_its_events(rig):
    rig.configure()
    for begin in rig.engine.begin, partial(connection_of_a_session, rig.engine):
        with begin() as connection:
            EventStore.publish(ping(1), session=connection)
            connection.connection.rollback()
        with begin() as connection:
            EventStore.publish(ping(2), session=connection)
            connection.connection.rollback()
            EventStore.publish(ping(3), session=connection)
    assert (rig.queued(), rig.rows()) == ([3, 3], 2)


@every_server
def test_serializable_publishers_do_not_conflict(rig):
    engine = rig.configure().engine.execution_options(isolation_level="SERIALIZABLE")
    with engine.begin() as second, engine.begin() as first:
        for n, connection in enumerate([first, second, first, second]):
            EventStore.publish(ping(n), session=connection)
    assert rig.queued() == [0, 2, 1, 3]


@only_postgres
def test_an_engine_that_translates_schemas_writes_where_the_relay_looks(rig):
    tenant = rig.configure(history=True).engine.execution_options(schema_translate_map={None: "tenant"})
    rig.sql("CREATE SCHEMA tenant")
    rig.sql("CREATE TABLE tenant.eventstore_outbox (LIKE eventstore_outbox)")
    for n, begin in enumerate([tenant.begin, sessionmaker(tenant).begin]):
        with begin():
            EventStore.publish(ping(n))
    assert (rig.queued(), rig.relay().relayed) == ([0, 1], 2)


@only_sqlite
def test_commits_need_no_redis_and_do_not_keep_trying_it(rig, tmp_path, caplog):
    rig.configure(url=f"unix://{tmp_path}/absent")
    for n in range(3):
        with rig.engine.begin() as connection:
            EventStore.publish(ping(n), session=connection)
    assert rig.rows() == 3
    assert caplog.text.count("left for `eventstore relay`") == 1


@only_sqlite
def test_delays_count_from_the_publish(rig):
    def publish(n, session):
        Export.set(session=session).perform_in(60, 1)
        Export.set(session=session).perform_in(3600, 2)
        Export.set(session=session).perform_at(datetime.now(UTC) + timedelta(days=1), 3)

    rig.configure().commit_unsent(0, publish=publish)
    rig.sql("UPDATE eventstore_outbox SET created_ms = created_ms - 61000")
    rig.relay()
    assert rig.queued() == [1]
    assert rig.redis.client.zcard("eventstore:scheduled") == 2


@every_database
def test_a_missing_table_names_the_command_and_quotes_no_payload(rig):
    rig.configure().sql("DROP TABLE eventstore_outbox")
    with Session(rig.engine) as session, pytest.raises(PublishError, match="relay --create-tables") as caught:
        EventStore.publish(ping(1, secret="hunter2"), session=session)
    assert "hunter2" not in str(caught.value) and caught.value.__suppress_context__
    with pytest.raises(ConfigurationError, match="relay --create-tables"):
        rig.relay()


@only_sqlite
def test_whatever_keeps_the_row_from_being_written_is_a_publish_error(rig):
    def refuse():
        raise ConnectionRefusedError("No server.")  # As asyncpg does.

    rig.configure()
    closed = rig.engine.connect()
    closed.close()
    small = create_engine(rig.url, pool_size=1, max_overflow=0, pool_timeout=0.01)
    with small.connect():
        for session, cause in [
            (closed, "ResourceClosedError"),
            (Session(small), "TimeoutError"),
            (Session(create_engine(rig.url, creator=refuse)), "ConnectionRefusedError"),
        ]:
            with pytest.raises(PublishError, match=f"could not be written. {cause}") as caught:
                EventStore.publish(ping(1), session=session)
            assert type(caught.value.__cause__).__name__ == cause
    small.dispose()


@only_sqlite
def test_a_session_with_binds_needs_one_for_the_outbox(rig):
    rig.configure()
    with pytest.raises(ConfigurationError, match=r'tables\["eventstore_outbox"\] to its binds'):
        EventStore.publish(ping(1), session=Session())
    with Session(binds={metadata.tables["eventstore_outbox"]: rig.engine}) as session, session.begin():
        EventStore.publish(ping(2), session=session)
    assert rig.queued() == [2]


@only_sqlite
def test_misuse_is_named(rig):
    for options, message in [
        ({"database_url": "hunter2"}, "is no database URL"),
        ({"database_url": "oracle://u:hunter2@h/d"}, "PostgreSQL, MySQL, MariaDB or SQLite"),
        ({"database_url": "postgresql://u:a@b/hunter2@h/d"}, "%40"),
        ({"database_url": None, "replica_url": "postgresql://u:hunter2@h/d"}, "needs database_url"),
    ]:
        with pytest.raises(ConfigurationError, match=message) as caught:
            rig.configure(**options)
        assert "hunter2" not in str(caught.value)
    assert "app.db" not in repr(rig.configure() and current_app().settings)
    for options, message in [
        ({"session": rig.engine}, "must be a SQLAlchemy Session"),
        ({"using": "default"}, "INSTALLED_APPS"),
        ({"session": Session(), "using": "default"}, "not both"),
    ]:
        with pytest.raises(ConfigurationError, match=message):
            EventStore.publish(ping(1), **options)


@only_sqlite
def test_the_helpers_capture_what_is_not_rolled_back_and_need_no_table(rig):
    rig.configure().sql("DROP TABLE eventstore_outbox")
    with rig.engine.execution_options(logging_token="test").connect() as wrapping, IsolatedStore() as store:
        wrapping.begin()
        session = Session(wrapping, join_transaction_mode="create_savepoint")
        with publish_event(Ping, times=1), enqueue_job(Export).with_args(2):
            EventStore.publish(ping(1), session=session)
            Export.set(session=session).perform_async(2)
            session.commit()
        with not_publish_event(Ping):
            EventStore.publish(ping(9), session=session)
            session.rollback()
        EventStore.publish(ping(3), session=session)
        with suppress(KeyError), session.begin_nested():
            EventStore.publish(ping(9), session=session)
            EventStore.publish(ping(4), outbox=False)
            raise KeyError
        assert [event.data["n"] for event in store.published] == [1, 3, 4]
        assert len(store.jobs) == 4
    assert rig.queued() == []
