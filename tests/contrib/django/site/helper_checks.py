"""A user's tests. test_helpers.py runs them with pytest-django, and no Redis."""

from contextlib import suppress

import pytest
from asgiref.sync import sync_to_async
from django.db import connection, transaction
from django.test import TestCase
from shop.events import Noted, Paid
from shop.models import Entry, names
from shop.workers import AsyncBook, Book, Job, count

from eventstore import EventStore
from eventstore.testing import enqueue_job, not_publish_event, publish_event, subscribes_to_event


@pytest.fixture(params=["db", "transactional_db"])
def database(request):
    request.getfixturevalue(request.param)
    Entry.objects.create(name="arranged")
    opened = connection.connection
    yield
    assert connection.connection is opened
    assert "arranged" in names()


def publish_and_roll_back():
    with suppress(ValueError), transaction.atomic():
        with transaction.atomic():
            EventStore.publish(Noted.of("lost"))
        raise ValueError


def test_what_counts_as_published(database, event_store):
    EventStore.publish(Noted.of("plain"))
    publish_and_roll_back()
    with transaction.atomic():
        EventStore.publish(Noted.of("committed"))
        publish_and_roll_back()
    assert [event.data["name"] for event in event_store.published] == ["plain", "committed"]


def test_expectations(database):
    with publish_event(Noted, times=1), enqueue_job(Job).with_args("a"), transaction.atomic():
        EventStore.publish(Noted.of("a"))
        Job.perform_async("a")
    with not_publish_event(Noted):
        publish_and_roll_back()
    with pytest.raises(AssertionError), publish_event(Noted):
        publish_and_roll_back()


def test_drain(database, event_store):
    EventStore.publish(Paid.of("a"))
    EventStore.publish(Paid.of("raises"))
    count.send(1)
    event_store.drain(seed=1, raise_errors=False)
    assert names() == ["arranged", "async a", "sync a"]
    assert sorted(event.data["name"] for event in event_store.published[2:]) == ["async a", "sync a"]
    assert len(event_store.dead) == 2


def test_subscribes_to_event(database):
    subscribes_to_event(Book, Paid.of("a"), state=names)
    subscribes_to_event(AsyncBook, Paid.of("a"), state=sync_to_async(names))
    assert names() == ["arranged", "async a", "sync a"]


def test_with_no_database(event_store):
    EventStore.publish(Noted.of("a"))
    event_store.drain()
    assert (len(event_store.published), event_store.jobs) == (1, [])


class DjangosOwn(TestCase):
    def test_plain(self):
        with publish_event(Noted, times=1):
            publish_and_roll_back()
            subscribes_to_event(Book, Paid.of("a"), state=names)
        assert names() == ["sync a"]

    async def test_async(self):
        with publish_event(Noted):
            await EventStore.apublish(Noted.of("a"))
        await Entry.objects.acreate(name="arranged")
        await sync_to_async(subscribes_to_event)(AsyncBook, Paid.of("a"), state=names)
        assert await sync_to_async(names)() == ["arranged", "async a"]

    def test_the_applications_own_hooks_are_captured_once(self):
        calls = []
        transaction.on_commit(lambda: calls.append("earlier"))
        with self.captureOnCommitCallbacks(execute=True), publish_event(Noted):
            transaction.on_commit(lambda: calls.append("inside"))
            EventStore.publish(Noted.of("a"))
        assert calls == ["inside"]
