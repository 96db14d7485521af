import asyncio
from contextlib import suppress

import dramatiq
from asgiref.sync import sync_to_async
from django.db import DatabaseError
from kit import is_open, record, wait_until_open

from eventstore import ApplicationWorker, EventStore, Subscriber
from shop.events import Noted
from shop.models import Entry


class Note(Subscriber):
    def handle_event(self, event):
        record(noted=event.data["name"])


class Job(ApplicationWorker):
    def perform(self, name):
        record(noted=name)


class Booking(Subscriber):
    inbox = True
    retries = 0

    def retries_exhausted(self, error):
        record(died=self.event.data["name"], error=f"{type(error).__name__}: {error}")

    def misbehave(self, name):
        if name == "raises":
            raise ValueError("no funds")
        if name == "swallows":
            with suppress(DatabaseError):
                Entry.objects.create(name=None)
        if name == "slow":
            record(waiting=True)
            wait_until_open("slow")


class Book(Booking):
    previous_names = ["shop.workers.Book"]  # A name that is given twice must not count as a redelivery.

    def handle_event(self, event):
        name = event.data["name"]
        Entry.objects.create(name=f"sync {name}")
        EventStore.publish(Noted.of(f"sync {name}"))
        self.misbehave(name)


class AsyncBook(Booking):
    async def handle_event(self, event):
        name = event.data["name"]
        await Entry.objects.acreate(name=f"async {name}")
        await EventStore.apublish(Noted.of(f"async {name}"))
        await sync_to_async(self.misbehave)(name)


class Overrun(Booking):
    time_limit = 0.3

    async def handle_event(self, event):
        record(overrun=True)
        await Entry.objects.acreate(name="overrun")
        await asyncio.Event().wait()


class StartOverrun(ApplicationWorker):
    def perform(self):
        wait_until_open("overrun")
        Overrun.perform_async(Noted.of("overrun"))


class Count(ApplicationWorker):
    retries = 0

    def perform(self, round):
        record(round=round, count=Entry.objects.count())


class AsyncCount(Count):
    async def perform(self, round):
        record(round=round, count=await Entry.objects.acount())


def database_is_down():
    return Entry.objects.count() < 0


def limit():
    # Only on request, so that other tests' workers query nothing by themselves.
    if is_open("limit"):
        record(limit_read=Entry.objects.count())
    return 5


class GuardedCount(AsyncCount):
    defer_on = [database_is_down]
    defer_by = 0.01
    concurrency_limit = limit


@dramatiq.actor(max_retries=0)
def count(round):
    record(round=round, count=Entry.objects.count())


class Sticky(ApplicationWorker):
    data_consistency = "sticky"
    retries = 0

    def perform(self, name):
        entry = Entry.objects.get(name=name)
        read = entry._state.db
        entry.save()
        after = Entry.objects.get(name=name)
        record(job=name, by=type(self).__name__, read=read, then=after._state.db)


class Always(Sticky):
    data_consistency = "always"


class Delayed(ApplicationWorker):
    data_consistency = "delayed"
    retries = 0

    async def perform(self, name):
        entry = await Entry.objects.aget(name=name)
        record(job=name, by="Delayed", read=entry._state.db, waited=bool(self.job._header.ready_ms))
