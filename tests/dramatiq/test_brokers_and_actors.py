"""Our jobs on Dramatiq's brokers, and a team's own actors and middleware on ours."""

import logging
import time
from contextlib import ExitStack

import dramatiq
import pytest
from dramatiq.brokers.stub import StubBroker
from dramatiq.middleware import AsyncIO, CurrentMessage, SkipMessage
from dramatiq.results import Results
from dramatiq.results.backends import StubBackend

from eventstore import ApplicationWorker, BaseSubscriptions, CloudEvent, EventStore, Subscriber
from eventstore.errors import PublishError
from tests.support.commands import answer
from tests.support.internals import current_app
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


def configure(redis_server, **options):
    EventStore.configure([Shop], url=redis_server.url, **options)


def test_a_broker_that_fails_raises_and_a_retry_that_it_refuses_is_dead(work, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("s3cret")

    broker = EventStore.configure([Shop], broker=StubBroker()).broker
    Export.perform_async("flaky", 1)
    monkeypatch.setattr(broker, "enqueue", refuse)
    with pytest.raises(PublishError, match="StubBroker failed with OSError after 0 of 1 jobs"):
        EventStore.publish(paid("lost"))
    work()
    assert [message.actor_name for message in wait_for(lambda: broker.dead_letters)] == [Export.worker_name]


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


def test_a_message_to_a_worker_is_stamped_with_its_version(redis_server, work):
    class Versioned(ApplicationWorker):
        version = 4

        def perform(self):
            seen.append(self.job_version)

    configure(redis_server)
    work()
    Versioned.actor.send()
    expect(4)


def test_actors_from_before_and_after_configure_compose_on_our_broker(redis_server, work):
    earlier = StubBroker()
    earlier.add_middleware(Results(backend=StubBackend()))
    dramatiq.set_broker(earlier)
    add = dramatiq.actor(lambda a, b: a + b, actor_name="add", queue_name="sums", store_results=True)
    configure(redis_server, middleware=[AsyncIO(), CurrentMessage()])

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
    configure(redis_server)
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
    (job,) = wait_for(lambda: answer("dead", "list"))
    assert (job["id"], job["attempts"], job["error_class"]) == (job_id.decode(), 3, "KeyError")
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

    configure(redis_server, middleware=[CurrentMessage(), Spy()])
    work()
    Export.perform_async("skip")
    EventStore.publish(paid("flaky", mail=True, failures=1))
    wait_for(lambda: not redis_server.client.exists("eventstore:jobs"))
    retried = ["before", "ValueError", "before", "after"]
    assert calls == {"Ledger": retried, "Mailer": retried, "Export": ["before", "skipped"]}
    assert len(seen) == 4
    assert answer("status")["dead"] == 0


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


def test_a_copy_that_middleware_queues_again_keeps_its_hidden_fields(redis_server, work):
    class Signed(CloudEvent):
        event_category, event_type, data_schema = "shop", "signed", {"type": "object"}
        hidden_fields = ["name"]

    class Signatures(BaseSubscriptions):
        def register(self):
            self.store.subscribe(Ledger, to=Signed)

    class Postpone(dramatiq.Middleware):
        def before_process_message(self, broker, message):
            if "again" not in message.options:
                broker.enqueue(message.copy(options={"again": True}))
                raise SkipMessage

    EventStore.configure([Signatures], url=redis_server.url, middleware=[Postpone()])
    work()
    EventStore.publish(Signed(data={"name": "Ada"}))
    expect(("Ledger", "Ada", 1))


@pytest.mark.parametrize("text", ["has started", "is done", "failed attempt"])
def test_a_log_filter_that_raises_changes_no_outcome(redis_server, work, caplog, monkeypatch, text):
    def broken(record):
        if text in record.getMessage():
            raise ConnectionError
        return True

    caplog.set_level(logging.INFO, "eventstore.job")
    monkeypatch.setattr(logging.getLogger("eventstore.job"), "filters", [broken])
    configure(redis_server)
    work()
    EventStore.publish_group([paid("flaky", failures=1), paid("fine")])
    expect(("Ledger", "flaky", 1), ("Ledger", "flaky", 2), ("Ledger", "fine", 1))
    wait_for(lambda: not redis_server.client.exists("eventstore:jobs"))
    assert "Logging or tracing raised" in caplog.text
