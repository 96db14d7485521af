"""Which class a name means, when classes come from factories, reloads and other tests."""

import sqlite3

import pytest

from eventstore import (
    ApplicationWorker,
    BaseSubscriptions,
    CloudEvent,
    ConfigurationError,
    EventStore,
    InvalidSchema,
    Subscriber,
)
from eventstore.testing import consume_event, idempotent_worker, not_publish_event


class Happened(CloudEvent):
    event_category = "identity"
    event_type = "happened"
    data_schema = {"type": "object"}


@pytest.fixture
def seen(unconfigured, event_store):
    unconfigured.keep()
    return []


def subscriber(seen, tag, name=None):
    class Recorder(Subscriber):
        if name:
            worker_name = name

        def handle_event(self, event):
            seen.append((tag, type(event)))

    return Recorder


def plain_worker(seen, tag):
    class Local(ApplicationWorker):
        def perform(self):
            seen.append(tag)

    return Local


def configure(*workers):
    class Subscriptions(BaseSubscriptions):
        def register(self):
            for worker in workers:
                self.store.subscribe(worker, to=Happened)

    EventStore.configure([Subscriptions])


def test_each_worker_from_a_factory_is_known_at_configure(seen, event_store):
    configure(subscriber(seen, "a", "recorder.a"), subscriber(seen, "b", "recorder.b"))
    assert {"recorder.a", "recorder.b"} <= subscriber(seen, "c").actor.broker.actors.keys()
    EventStore.publish(Happened(data={}))
    event_store.drain()
    assert seen == [("a", Happened), ("b", Happened)]


def test_two_from_a_factory_with_one_name_are_refused(seen):
    with pytest.raises(ConfigurationError, match=r"Two classes made by .*Recorder both have the worker name"):
        configure(subscriber(seen, "a"), subscriber(seen, "b"))


def test_a_later_test_may_reuse_a_local_name_but_not_a_subscribed_one(seen, event_store):
    configure(subscriber(seen, "subscribed"))
    earlier, later = plain_worker(seen, "earlier"), plain_worker(seen, "later")
    later.perform_async()
    event_store.drain()
    assert seen == ["later"]
    for clashing in (earlier.perform_async, lambda: subscriber(seen, "other")):
        with pytest.raises(ConfigurationError, match="both have the worker name"):
            clashing()


def test_a_class_in_a_test_does_not_take_over_the_applications_type(seen):
    worker = subscriber(seen, "a")
    configure(worker)

    class Twin(Happened):
        pass

    consume_event(worker, Happened(data={}))
    assert seen == [("a", Happened)]
    with pytest.raises(ConfigurationError, match="both have the type"):
        EventStore.publish(Twin(data={}))


def test_an_error_in_the_block_does_not_hide_an_unwanted_event(seen):
    with pytest.raises(AssertionError, match="not to be published"), not_publish_event(Happened):
        EventStore.publish(Happened(data={}))
        raise ValueError


def test_state_may_be_sqlite_rows_or_a_dict_view(seen):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    with pytest.raises(AssertionError, match="not idempotent"):
        idempotent_worker(
            plain_worker(seen, "a"), state=lambda: (database.execute("select ?", [len(seen)]), {}.items())
        )
    database.close()


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        (ApplicationWorker, {"retry": 3}, "Use retries"),
        (ApplicationWorker, {"priority": 0}, "Use urgency"),
        (ApplicationWorker, {"retry_in": lambda self, attempt: 1}, r"must take \(self, attempt, error\)"),
        (CloudEvent, {"data_schema": {"type": "objekt"}}, 'Did you mean "object"'),
    ],
)
def test_what_would_be_ignored_fails_where_it_is_written(seen, base, body, message):
    with pytest.raises((ConfigurationError, InvalidSchema), match=message):
        type("Wrong", (base,), body)
