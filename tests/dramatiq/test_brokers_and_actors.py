"""Our jobs on Dramatiq's brokers, and a team's own actors and middleware on ours."""

import time
from contextlib import ExitStack

import dramatiq
import pytest
from dramatiq.brokers.redis import RedisBroker
from dramatiq.brokers.stub import StubBroker
from dramatiq.middleware import AsyncIO, CurrentMessage, SkipMessage
from dramatiq.results import Results
from dramatiq.results.backends import StubBackend

from eventstore import ApplicationWorker, BaseSubscriptions, CloudEvent, EventStore, Subscriber
from eventstore._app.app import current_app
from eventstore._redis.dead_set import DeadSet
from eventstore._redis.overview import overview
from eventstore.errors import ConfigurationError, InvalidEvent, PublishError
from tests.support.waiting import wait_for

seen = []


class Paid(CloudEvent):
    event_category = "shop"
    event_type = "paid"
    data_schema = {"type": "object"}


class Attempts:
    """A job fails as many times as it is told to."""

    retries = 2

    def retry_in(self, attempt, error):
        return 0.01

    def attempt(self, name, failures):
        seen.append((type(self).__name__, name, self.job.attempt))
        if self.job.attempt <= failures:
            raise ValueError(name)


class Ledger(Attempts, Subscriber):
    def handle_event(self, event):
        self.attempt(event.data["name"], event.data.get("failures", 0))


class Mailer(Attempts, Subscriber):
    async def handle_event(self, event):
        self.attempt(event.data["name"], event.data.get("failures", 0))


class Export(Attempts, ApplicationWorker):
    def perform(self, name, failures=0):
        self.attempt(name, failures)


class Shop(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Ledger, to=Paid)
        self.store.subscribe(Mailer, to=Paid, when=lambda event: event.data["mail"])


def paid(name, mail=False, **data):
    return Paid(data={"name": name, "mail": mail, **data})


def expect(*runs):
    wait_for(lambda: len(seen) >= len(runs), f"{len(runs)} runs", context=lambda: seen)
    assert sorted(seen, key=str) == sorted(runs, key=str)


@pytest.fixture
def work(unconfigured):
    """Starts Dramatiq's Worker on the configured broker."""
    unconfigured.keep()
    seen.clear()
    with ExitStack() as stack:

        def start():
            worker = dramatiq.Worker(dramatiq.get_broker(), worker_threads=2, worker_timeout=20)
            worker.start()
            stack.callback(worker.stop)

        yield start


def configure(kind, redis_server, **options):
    if kind == "ours":
        return EventStore.configure([Shop], url=redis_server.url, **options).broker
    broker = StubBroker() if kind == "stub" else RedisBroker(url=redis_server.url)
    return EventStore.configure([Shop], broker=broker, **options).broker


def dead_letters(broker):
    if isinstance(broker, StubBroker):
        return sorted(message.actor_name.rpartition(".")[2] for message in broker.dead_letters)
    stored = broker.client.hvals("dramatiq:default.XQ.msgs")
    return sorted(dramatiq.Message.decode(each).actor_name.rpartition(".")[2] for each in stored)


on_stock_brokers = pytest.mark.parametrize("kind", ["stub", "redis"])


@on_stock_brokers
def test_conditions_choose_and_a_raising_one_costs_only_its_own_job(kind, redis_server, work):
    broker = configure(kind, redis_server)
    work()
    EventStore.publish(paid("both", mail=True, padding="x" * 200_000))
    EventStore.publish(paid("one"))
    EventStore.publish(Paid(data={"name": "broken"}))
    assert wait_for(lambda: dead_letters(broker)) == ["Mailer"]
    expect(("Ledger", "both", 1), ("Mailer", "both", 1), ("Ledger", "one", 1), ("Ledger", "broken", 1))


@on_stock_brokers
def test_only_the_failed_events_of_a_group_are_retried_and_then_dead(kind, redis_server, work):
    broker = configure(kind, redis_server)
    work()
    failures = {"fine": 0, "flaky": 1, "doomed": 9}
    EventStore.publish_group([paid(name, mail=True, failures=count) for name, count in failures.items()])
    Export.perform_async("doomed", 9)
    wait_for(lambda: dead_letters(broker) == ["Export", "Ledger", "Mailer"], context=lambda: seen)
    attempts = [("fine", 1), ("flaky", 1), ("flaky", 2), ("doomed", 1), ("doomed", 2), ("doomed", 3)]
    expect(
        *[(worker, *attempt) for worker in ("Ledger", "Mailer") for attempt in attempts],
        *[("Export", *attempt) for attempt in attempts[3:]],
    )


@on_stock_brokers
def test_a_delay_is_kept(kind, redis_server, work):
    configure(kind, redis_server)
    work()
    started = time.time()
    Export.perform_in(3600, "never")
    Export.perform_in(0.2, "soon")
    expect(("Export", "soon", 1))
    assert time.time() - started >= 0.199


def test_a_broker_that_fails_raises_and_a_retry_that_it_refuses_is_dead(work, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("s3cret")

    broker = configure("stub", None)
    Export.perform_async("flaky", 1)
    monkeypatch.setattr(broker, "enqueue", refuse)
    with pytest.raises(PublishError, match="StubBroker failed with OSError after 0 of 1 jobs"):
        EventStore.publish(paid("lost"))
    work()
    assert wait_for(lambda: dead_letters(broker)) == ["Export"]


def test_what_another_broker_cannot_honour_is_refused_by_name(work):
    with pytest.raises(ConfigurationError, match="max_dead_jobs= applies to eventstore's own"):
        configure("stub", None, max_dead_jobs=5)

    class Heavy(Export):
        weight = 5

    with pytest.raises(ConfigurationError, match=f"{Heavy.__name__} sets weight, which StubBroker cannot"):
        configure("stub", None)


@pytest.mark.parametrize(
    "command", [("eventstore", "worker"), ("dramatiq", "app", "--processes", "1")], ids=lambda parts: parts[0]
)
def test_both_commands_run_jobs_on_the_stock_redis_broker(project, redis_server, command):
    project.write("""
        import os, dramatiq
        from dramatiq.brokers.redis import RedisBroker
        from eventstore import *
        from kit import record

        class Paid(CloudEvent):
            event_category, event_type, data_schema = "shop", "paid", {"type": "object"}

        class Flaky(Subscriber):
            queue_namespace = "money"

            def retry_in(self, attempt, error):
                return 0

            async def handle_event(self, event):
                record(attempt=self.job.attempt)
                assert self.job.attempt > 1
                actor.send()

        class Shop(BaseSubscriptions):
            def register(self):
                self.store.subscribe(Flaky, to=Paid)

        EventStore.configure([Shop], broker=RedisBroker(url=os.environ["EVENTSTORE_URL"]))
        actor = dramatiq.actor(lambda: record(attempt="actor"), actor_name="plain")
    """)
    project.cli("publish", "-", input=paid("a").to_json().decode())
    worker = project.start(*command)
    assert [row["attempt"] for row in project.wait_for_records(3)] == [1, 2, "actor"]
    assert worker.stop() == 0
    assert redis_server.client.keys() == [b"dramatiq:__heartbeats__"]


@pytest.mark.parametrize("kind", ["ours", "stub", "redis"])
def test_a_workers_actor_takes_messages_and_keeps_their_options_across_retries(kind, redis_server, work):
    configure(kind, redis_server)
    done = dramatiq.actor(lambda message, result: seen.append("callback"), actor_name="done")
    work()
    Export.actor.send_with_options(args=("flaky",), kwargs={"failures": 1}, on_success=done)
    Ledger.actor.send(paid("sync"))
    Mailer.actor.send(paid("async", failures=1))
    with pytest.raises(InvalidEvent, match="its one argument is an event"):
        Ledger.actor.send({"name": "not an event"})
    expect(
        "callback",
        ("Ledger", "sync", 1),
        *[(*job, attempt) for job in (("Export", "flaky"), ("Mailer", "async")) for attempt in (1, 2)],
    )


def test_a_message_to_a_worker_is_stamped_with_its_version(redis_server, work):
    class Versioned(ApplicationWorker):
        version = 4

        def perform(self):
            seen.append(self.job_version)

    configure("ours", redis_server)
    work()
    Versioned.actor.send()
    expect(4)


def test_actors_from_before_and_after_configure_compose_on_our_broker(redis_server, work):
    earlier = StubBroker()
    earlier.add_middleware(Results(backend=StubBackend()))
    dramatiq.set_broker(earlier)
    add = dramatiq.actor(lambda a, b: a + b, actor_name="add", queue_name="sums", store_results=True)
    configure("ours", redis_server, middleware=[AsyncIO(), CurrentMessage()])

    @dramatiq.actor(store_results=True)
    async def double(number):
        return number * 2

    @dramatiq.actor(store_results=True)
    def own_id():
        return CurrentMessage.get_current_message().message_id

    work()
    pipeline = (add.message(1, 2) | double.message() | add.message(10)).run()
    assert pipeline.get_result(block=True, timeout=30_000) == 16
    started = time.time()
    message = own_id.send_with_options(delay=200)
    assert message.get_result(block=True, timeout=30_000) == message.message_id
    assert time.time() - started >= 0.199
    assert earlier.queues["sums"].empty()


def test_an_actors_retries_stay_one_job_until_it_is_dead(redis_server, work, monkeypatch):
    configure("ours", redis_server)
    failed = dramatiq.actor(lambda message, error: seen.append(error["type"]), actor_name="failed")

    @dramatiq.actor(max_retries=2, min_backoff=1, max_backoff=5)
    def doomed():
        raise KeyError("sku")

    doomed.send_with_options(on_failure=failed)
    (job_id,) = redis_server.client.hkeys("eventstore:jobs")
    sent, send = [], current_app().engine().store
    monkeypatch.setattr(
        current_app().engine(), "store", lambda jobs: (sent.append(jobs.jobs[0].header.worker), send(jobs))
    )
    work()
    (record,) = wait_for(lambda: next(DeadSet(current_app().connections["default"]).pages(), None))
    assert (record.id, record.header.failures, record.failure.type) == (job_id.decode(), 3, "KeyError")
    expect(*["KeyError"] * 3)
    assert sent == ["failed"] * 3  # No retry was a write of its own.


def test_middleware_wraps_our_sync_and_async_jobs_and_may_skip_one(redis_server, work):
    calls = {}

    class Spy(dramatiq.Middleware):
        def note(self, message, what):
            calls.setdefault(message.actor_name.rpartition(".")[2], []).append(what)

        def before_process_message(self, broker, message):
            self.note(message, "before")
            if message.args == ("skip",):
                raise SkipMessage

        def after_process_message(self, broker, message, *, result=None, exception=None):
            assert CurrentMessage.get_current_message().message_id == message.message_id
            self.note(message, type(exception).__name__ if exception else "after")

        def after_skip_message(self, broker, message):
            self.note(message, "skipped")

    configure("ours", redis_server, middleware=[CurrentMessage(), Spy()])
    work()
    Export.perform_async("skip")
    EventStore.publish(paid("flaky", mail=True, failures=1))
    wait_for(lambda: not redis_server.client.exists("eventstore:jobs"))
    retried = ["before", "ValueError", "before", "after"]
    assert calls == {"Ledger": retried, "Mailer": retried, "Export": ["before", "skipped"]}
    assert len(seen) == 4
    assert overview(current_app().connections["default"]).dead == 0


@pytest.mark.parametrize("stock", dramatiq.middleware.default_middleware)
def test_a_subclass_of_stock_middleware_runs_around_our_jobs(work, redis_server, stock):
    class Ours(stock):
        def after_process_message(self, broker, message, *, result=None, exception=None):
            super().after_process_message(broker, message, result=result, exception=exception)
            seen.append(("hook", exception is None))

    EventStore.configure([], url=redis_server.url, middleware=[Ours()])
    Export.perform_async("a", 1)
    work()
    expect(("Export", "a", 1), ("hook", False), ("Export", "a", 2), ("hook", True))
