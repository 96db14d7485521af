"""What went through the outbox comes back when Redis loses its data, or falls back to an older state."""

import os
import random
from collections import Counter
from contextlib import contextmanager

import pytest
from sqlalchemy import create_engine, event
from sqlalchemy.exc import OperationalError

from eventstore import ApplicationWorker, Batch, EventStore, PermanentError, RetryError, Subscriber, context
from eventstore.contrib.sqlalchemy import metadata
from eventstore.migrations import migrate_queue
from tests.sql.rig import (
    Export,
    every_database,
    only_servers,
    only_sqlite,
    ping,
    postgres_unless_thorough,
    queued,
)
from tests.support.apps import app
from tests.support.commands import answer, run
from tests.support.internals import current_app
from tests.support.kit import advance_clock, app_link, run_jobs
from tests.support.servers import RedisServer, leftover_keys

HOUR = 3_600_000
WIPED = []


@pytest.fixture
def ran():
    return []


@pytest.fixture
def failing():
    """By event number or argument, what its handler is to raise."""
    return {}


@pytest.fixture
def shop(rig, ran, failing):
    def handle(n):
        if n in failing:
            raise failing[n]
        ran.append(n)

    class Handler(Subscriber):
        def handle_event(self, event):
            handle(event.data["n"])

        def ordering_key(self, event):
            return event.data.get("key")

        def retry_in(self, attempt, error):
            return 3_000

    class Task(ApplicationWorker):
        def perform(self, n, *children):
            handle(n)
            if children:
                with self.job.batch:
                    Task.bulk_perform_async([(child,) for child in children])

    class Latest(ApplicationWorker):
        idempotent, deduplicate = True, "until_executing"

        def deduplication_key(self, n):
            return "one"

        def perform(self, n):
            handle(n)

    rig.configure(Handler, wave_size=None)
    rig.task, rig.latest = Task, Latest
    return rig


@contextmanager
def committed(rig):
    with rig.engine.begin() as connection, context(session=connection):
        yield


def publish(rig, *numbers, **data):
    with committed(rig):
        for n in numbers:
            EventStore.publish(ping(n, **data))


def lose(rig, snapshot=WIPED):
    rig.relay()
    assert rig.rows() == 0
    rig.redis.roll_back(snapshot)
    assert not rig.relay().troubles


def finish_batches(rig):
    """A restored one is held open until a later pass has been through the outbox."""
    run_jobs()
    advance_clock(app_link(), 60_000)
    rig.relay()
    run_jobs()


def copies(rig):
    return rig.sql("SELECT count(*) FROM eventstore_jobs")[0]


def assert_nothing_is_left(rig):
    rig.relay(), rig.relay()
    assert (rig.rows(), copies(rig)) == (0, 0)
    assert set(leftover_keys(rig.redis)) <= {"eventstore:relayed"}


@contextmanager
def failing_statements(*, starting):
    def refuse(connection, cursor, statement, *_):
        if statement.startswith(starting):
            raise OperationalError(statement, (), Exception("down"))

    engine = current_app().backend.primary.sync()
    event.listen(engine, "before_cursor_execute", refuse)
    try:
        yield
    finally:
        event.remove(engine, "before_cursor_execute", refuse)


@every_database
def test_jobs_come_back_in_the_state_that_they_were_in(shop, ran, failing, caplog):
    failing |= {"retrying": RetryError("not yet", delay=3_000), "dead": PermanentError("never")}
    large = os.urandom(150_000).hex()
    with committed(shop):
        ids = {n: shop.task.perform_async(n) for n in ("done", "retrying", "dead")}
        ids["delayed"] = shop.task.perform_in(3_000, "delayed")
        ids["cancelled"] = shop.task.perform_in(3_000, "cancelled")
    shop.relay()
    run_jobs()
    EventStore.job(ids["cancelled"]).cancel()
    with committed(shop):
        ids["ready"] = shop.task.perform_async(large)
    before = {n: EventStore.job(ids[n]).info() for n in ("retrying", "dead", "delayed", "ready")}

    lose(shop)
    assert {n: EventStore.job(ids[n]).info() for n in before} == before
    assert "has restored 4 jobs" in caplog.text
    failing.clear()
    run_jobs()
    assert ran == ["done", large]
    advance_clock(app_link(), HOUR)
    run("dead", "retry", "--all")
    run_jobs()
    assert sorted(ran[2:]) == ["dead", "delayed", "retrying"]
    assert_nothing_is_left(shop)


@pytest.mark.parametrize("relayed_before_the_snapshot", [False, True])
def test_an_older_redis_does_not_run_again_what_has_since_ended(shop, ran, relayed_before_the_snapshot):
    publish(shop, *range(700))
    if relayed_before_the_snapshot:
        shop.relay()
    shop.task.perform_async("not from the outbox")
    snapshot = shop.redis.snapshot()
    run_jobs(600)
    publish(shop, 700)
    lose(shop, snapshot)
    run_jobs()
    assert Counter(ran) == Counter([*range(701), "not from the outbox"])
    assert_nothing_is_left(shop)


@only_sqlite
@pytest.mark.parametrize("wiped", [False, True])
def test_what_is_published_after_a_loss_overtakes_no_restored_job_of_its_key(shop, ran, wiped):
    publish(shop, *range(600), key="a")
    snapshot = WIPED if wiped else shop.redis.snapshot()
    publish(shop, 600, 601, key="a")
    shop.relay()
    shop.redis.roll_back(snapshot)
    publish(shop, 602, 603, key="a")
    shop.relay()
    run_jobs()
    assert ran == list(range(604))
    assert_nothing_is_left(shop)


@only_sqlite
@pytest.mark.parametrize("relayed_before_the_split", [False, True])
def test_only_the_failed_events_of_a_group_come_back(shop, ran, failing, relayed_before_the_split):
    failing |= {3: ValueError(), 7: ValueError()}
    with committed(shop):
        EventStore.publish_group([ping(n) for n in range(10)])
    if relayed_before_the_split:
        shop.relay()
    run_jobs()
    lose(shop)
    failing.clear()
    advance_clock(app_link(), HOUR)
    run_jobs()
    assert sorted(ran) == list(range(10))
    assert_nothing_is_left(shop)


@only_sqlite
@pytest.mark.parametrize("first_is_committed", [False, True])
def test_a_request_that_another_job_stands_for_comes_back(shop, ran, first_is_committed):
    with committed(shop):
        shop.latest.set(outbox=first_is_committed).perform_async("older")
    shop.relay()
    with committed(shop):
        shop.latest.perform_async("newer")
    lose(shop)
    shop.latest.perform_async("newer")
    run_jobs()
    assert ran == ["newer"]
    assert_nothing_is_left(shop)


@pytest.mark.parametrize("wiped", [False, True])
def test_a_batch_goes_on_counting(shop, ran, wiped):
    task = shop.task
    with (
        committed(shop),
        Batch(on_success=task.job_for("success"), on_failure=task.job_for("failure")) as batch,
    ):
        task.bulk_perform_async([("parent", "child"), ("a",), ("b",)])
    snapshot = WIPED if wiped else shop.redis.snapshot()
    run_jobs(2)
    lose(shop, snapshot)
    assert (batch.total, batch.done) == (4, 2)
    finish_batches(shop)
    assert (ran, batch.total, batch.done) == (["parent", "a", "b", "child", "success"], 4, 4)
    assert_nothing_is_left(shop)


@only_sqlite
def test_a_batch_with_a_cancelled_job_does_not_come_back_as_a_success(shop, ran):
    task = shop.task
    with committed(shop), Batch(on_success=task.job_for("success"), on_failure=task.job_for("failure")):
        cancelled, _ = task.bulk_perform_async([("a",), ("b",)])
    EventStore.job(cancelled).cancel()
    lose(shop)
    finish_batches(shop)
    assert ran == ["b", "failure"]


def test_without_the_new_tables_rows_stay_until_their_jobs_have_ended(shop, ran, caplog):
    shop.sql("DROP TABLE eventstore_jobs"), shop.sql("DROP TABLE eventstore_counters")
    publish(shop, 1)
    publish(shop, 2)
    run_jobs(1)
    assert (shop.relay().troubles, shop.rows()) == ({}, 1)
    assert "Run `eventstore relay --create-tables`" in caplog.text
    [finding] = [each for each in answer("doctor", exits=1) if each["check"] == "database"]
    assert "eventstore_jobs does not exist" in finding["message"]
    shop.redis.roll_back(WIPED)
    shop.relay()
    assert shop.queued() == [2]

    run("relay", "--create-tables")
    lose(shop)
    run_jobs()
    assert ran == [1, 2]
    assert_nothing_is_left(shop)


@only_sqlite
def test_a_database_that_has_gone_back_in_time_copies_again(shop, ran):
    publish(shop, 1, 2)
    shop.relay()
    for table in ("jobs", "counters"):
        shop.sql(f"CREATE TABLE old_{table} AS SELECT * FROM eventstore_{table}")
    run_jobs(1)
    for n in (3, 4):
        publish(shop, n)
        shop.relay()
    for table in ("jobs", "counters"):
        shop.sql(f"DELETE FROM eventstore_{table}")
        shop.sql(f"INSERT INTO eventstore_{table} SELECT * FROM old_{table}")
    lose(shop)
    run_jobs()
    assert ran == [1, 2, 3, 4]


@only_sqlite
def test_a_restore_that_is_cut_short_begins_again_and_rows_wait_for_it(shop, ran):
    publish(shop, *range(300), key="a")
    shop.relay()
    shop.redis.roll_back(WIPED)
    with failing_statements(starting="SELECT id, record"):
        assert shop.relay().troubles
    publish(shop, 300, key="a")
    assert shop.queued() == []
    shop.redis.client.delete("eventstore:restoring")  # As it expires.
    shop.relay()
    run_jobs()
    assert ran == list(range(301))


@only_sqlite
def test_nothing_is_fetched_during_a_restore(shop, ran):
    publish(shop, 1)
    shop.relay()
    shop.redis.roll_back(WIPED)
    shop.task.perform_async("not from the outbox")
    with failing_statements(starting="SELECT id, record"):
        assert shop.relay().troubles
    run_jobs()
    assert ran == []


@only_sqlite
def test_a_backlog_that_the_first_release_has_run_does_not_come_back(shop):
    publish(shop, *range(1_500))
    shop.relay()
    shop.redis.client.delete("eventstore:jobs", "eventstore:queue:default")  # It notes no change.
    lose(shop)
    assert shop.queued() == []


@only_sqlite
def test_a_job_that_has_moved_comes_back_on_its_new_shard(rig):
    with RedisServer() as far:
        rig.configure(shards={"far": far.url})
        with committed(rig):
            Export.perform_async(1)
        rig.relay()
        migrate_queue("default", "default", to_shard="far")
        rig.relay()
        far.roll_back(WIPED)
        lose(rig)
        assert (rig.queued(), queued(far)) == ([], [1])


@only_servers
def test_two_databases_that_share_a_namespace_each_restore_their_own(rig, project, tmp_path):
    other = f"sqlite:///{tmp_path}/other.db"
    metadata.create_all(create_engine(other))
    project.write(app(APP.format(url=other)))
    project.python("commit('theirs')")
    project.cli("relay", "--once")
    publish(rig.configure(), "ours")
    snapshot = rig.redis.snapshot()
    publish(rig, "later")
    lose(rig, snapshot)
    assert rig.queued() == ["theirs", "ours", "later"]
    lose(rig)
    assert rig.queued() == ["ours", "later"]
    project.cli("relay", "--once")
    assert rig.queued() == ["ours", "later", "theirs"]


@only_sqlite
@pytest.mark.parametrize("seed", range(int(os.environ.get("STORAGE_HUNT", 1)) * 6))
def test_no_order_of_losses_and_crashes_loses_a_job_or_repeats_a_settled_one(shop, ran, failing, seed):
    chance, numbers = random.Random(seed), iter(range(10_000))
    owed, unsettled, settled, snapshots, batches = set(), set(), set(), [WIPED], {}

    def new(count):
        made = [next(numbers) for _ in range(count)]
        owed.update(made)
        failing.update({n: RetryError(delay=3_000) for n in made if chance.random() < 0.2})
        return made

    def publish_group():
        with committed(shop):
            EventStore.publish_group([ping(n, key=chance.choice([None, None, "a"])) for n in new(5)])

    def queue_batch():
        first, *rest = members = new(4)
        batches[callback := f"after {first}"] = members
        with committed(shop), Batch(on_success=shop.task.job_for(callback)):
            shop.task.bulk_perform_async([(first, rest[0]), *((n,) for n in rest[1:])])

    def relay():
        assert not shop.relay().troubles
        # A parent that runs again adds its child again.
        settled.update(unsettled - {child for parent, child, *_ in batches.values() if ran.count(parent) > 1})

    def crash_a_relay():
        statement = chance.choice(["UPDATE eventstore_counters", "DELETE FROM eventstore_outbox"])
        with failing_statements(starting=statement):
            shop.relay()

    def go_back():
        shop.redis.roll_back(chance.choice(snapshots))
        unsettled.clear()
        if chance.random() < 0.5:
            publish_group()
        shop.relay()  # As a worker does before it fetches.

    def retry():
        failing.clear()
        for id in shop.redis.client.zrange("eventstore:scheduled", 0, -1):
            EventStore.job(id.decode()).run_now()

    steps = [publish_group, queue_batch, relay, crash_a_relay, go_back, retry]
    steps += [lambda: snapshots.append(shop.redis.snapshot()), *[lambda: run_jobs(chance.randrange(8))] * 2]
    for step in chance.choices(steps, k=60):
        before = len(ran)
        step()
        assert not settled.intersection(ran[before:])
        unsettled.update(ran[before:])
    while shop.redis.client.exists("eventstore:jobs"):
        retry(), finish_batches(shop)
    assert set(ran) == owed | batches.keys()
    assert all(set(members) <= set(ran[: ran.index(callback)]) for callback, members in batches.items())
    assert_nothing_is_left(shop)


APP = """
from sqlalchemy import create_engine

class Task(ApplicationWorker):
    def perform(self, n):
        record(n=n)

EventStore.configure([], database_url={url!r})

def commit(*numbers, delay=0):
    with create_engine({url!r}).begin() as connection:
        for n in numbers:
            Task.set(session=connection).perform_in(delay, n)
"""


@postgres_unless_thorough
def test_workers_restore_a_redis_that_restarts_from_an_old_file_before_they_fetch(rig, project):
    project.write(app(APP.format(url=rig.url)))
    with RedisServer() as redis:
        project.env["EVENTSTORE_URL"] = redis.url
        project.python("commit(*range(50))")
        redis.client.save()
        project.python("commit('late', delay=3_000)")
        worker = project.worker("--processes", "2")
        project.wait_for_records(50)
        project.wait_for(lambda: (rig.rows(), copies(rig)) == (0, 1))
        redis.kill()
        redis.start()
        [id] = project.wait_for(lambda: redis.client.zrange("eventstore:scheduled", 0, -1))
        project.ask("jobs", "run", id.decode())
        project.wait_for_records(1, n="late")
        assert worker.stop() == 0
        assert (len(project.records()), copies(rig)) == (51, 0)


BATCH_APP = """
from sqlalchemy import create_engine

class Task(ApplicationWorker):
    inbox = True

    def perform(self, n):
        record(n=n)
        if n == "parent":
            with self.job.batch:
                Task.perform_async("child")

EventStore.configure([], database_url={url!r})
"""


@only_sqlite
def test_a_batch_waits_for_a_child_that_redis_has_lost_though_the_inbox_skips_its_parent(rig, project):
    project.write(app(BATCH_APP.format(url=rig.url)))
    # A publisher that gave up on a slow Redis would leave the parent to the relay, which is held up below.
    project.env["EVENTSTORE_URL"] += "?socket_connect_timeout=30&socket_timeout=30"
    project.python(f"""
        with create_engine({rig.url!r}).begin() as connection:
            with Batch(on_success=Task.job_for("success"), session=connection):
                Task.perform_async("parent")
    """)
    snapshot = rig.redis.snapshot()
    project.python("from tests.support.kit import run_jobs; run_jobs(1)")
    rig.redis.roll_back(snapshot)
    rig.sql("UPDATE eventstore_outbox SET format = 99")  # No relay is to send the child yet.
    project.worker("--processes", "1").wait_for_output("that is in its inbox")
    project.wait_for(lambda: rig.redis.client.hlen("eventstore:jobs") <= 1, "the parent to end")
    rig.sql("UPDATE eventstore_outbox SET format = 2")
    project.wait_for_records(1, n="success")
    ran = [row["n"] for row in project.records()]
    assert ran.index("success") == len(ran) - 1 and "child" in ran
