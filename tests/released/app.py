"""The application on both sides of the upgrade. With BEFORE set, its troubles leave jobs behind."""

import os
from datetime import timedelta
from urllib.parse import quote

import dramatiq
from kit import record, wait_until_open
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session

from eventstore import (
    ApplicationWorker,
    BaseSubscriptions,
    CloudEvent,
    CronjobWorker,
    EventStore,
    PermanentError,
    Subscriber,
    current_context,
)

BEFORE = "BEFORE" in os.environ
DATABASE_URL = "sqlite:///shop.db"
# So that what is stored does not grow too old to be used.
CENTURY = timedelta(days=36_500)


class OrderPlaced(CloudEvent):
    event_category = "shop"
    event_type = "order_placed"
    data_schema = {"type": "object"}


class OrderShipped(CloudEvent):
    event_category = "shop"
    event_type = "order_shipped"
    data_schema = {"type": "object"}


class CardCharged(CloudEvent):
    event_category = "shop"
    event_type = "card_charged"
    data_schema = {"type": "object"}
    hidden_fields = ["card"]


class Recording:
    def perform(self, *args, **kwargs):
        record(by=type(self).__name__, data=[*args, kwargs] if kwargs else args, attempt=self.job.attempt)


class Listening:
    def handle_event(self, event):
        record(
            by=type(self).__name__,
            id=event.id,
            data=event.data,
            organization=current_context().organization_id,
        )


class Plain(Recording, ApplicationWorker):
    pass


class Limited(Recording, ApplicationWorker):
    concurrency_limit = 1

    def perform(self, n):
        super().perform(n)
        if BEFORE:
            wait_until_open("never")


class Ordered(Recording, ApplicationWorker):
    def ordering_key(self, n):
        return "account-1"

    def retry_in(self, attempt, error):
        return 600

    def perform(self, n):
        if BEFORE:
            raise TimeoutError("The bank is slow")
        super().perform(n)


class Doomed(Recording, ApplicationWorker):
    def perform(self, n):
        if BEFORE:
            raise PermanentError("No such account")
        super().perform(n)


class Newer(Recording, ApplicationWorker):
    version = 0 if os.environ.get("BEFORE") == "worker" else 1


class Yearly(Recording, CronjobWorker):
    cron = "0 0 1 1 *"


class Points(Listening, Subscriber):
    inbox = True

    def handle_event(self, event):
        self.session.execute(text("INSERT INTO points VALUES (:id)"), {"id": event.id})
        super().handle_event(event)


class Tracking(Listening, Subscriber):
    deduplicate = "until_executing"
    deduplicate_for = CENTURY


class Choosy(Listening, Subscriber):
    pass


class Receipt(Listening, Subscriber):
    def handle_event(self, event):
        if BEFORE:
            raise PermanentError(f"Declined: /cards/{quote(event.data['card'])}")
        super().handle_event(event)


@dramatiq.actor
def actor(*args):
    record(by="actor", data=args)


def is_domestic(event):
    return event.data["country" if BEFORE else "to"] == "DE"


class Subscriptions(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Points, to=OrderPlaced)
        self.store.subscribe(Tracking, to=OrderShipped)
        self.store.subscribe(Choosy, to=OrderShipped, when=is_domestic)
        self.store.subscribe(Receipt, to=CardCharged)


EventStore.configure(
    [Subscriptions], database_url=DATABASE_URL, log_max_age=CENTURY, hold_for=CENTURY, keep_inbox_for=CENTURY
)


def commit(event, *call):
    with Session(create_engine(DATABASE_URL)) as session, session.begin():
        EventStore.publish(event, session=session)
        if call:
            Plain.set(session=session).perform_async(*call)
