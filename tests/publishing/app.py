"""A small application, and a view of what it queued."""

import json
from collections import Counter

from eventstore import ApplicationWorker, BaseSubscriptions, CloudEvent, Subscriber
from tests.support.kit import Lease, advance_clock, app_link


class Ordered(CloudEvent):
    event_category = "shop"
    event_type = "ordered"
    data_schema = {"type": "object"}


class Refunded(Ordered):
    event_type = "refunded"


class Mailer(Subscriber):
    worker_name = "mailer"

    def handle_event(self, event):
        pass


class Biller(Subscriber):
    worker_name = "biller"

    def handle_event(self, event):
        pass


class Export(ApplicationWorker):
    worker_name = "export"

    def perform(self, project_id, params=None):
        pass


def group(*subscriptions):
    """Each subscription is a worker and the options of `subscribe`."""

    class Shop(BaseSubscriptions):
        def register(self):
            for worker, options in subscriptions:
                self.store.subscribe(worker, **{"to": Ordered} | options)

    return Shop


class Queued:
    def __init__(self, store):
        self.store, self.link = store, app_link()

    def fetch(self, after=0):
        """Removes and returns the jobs that are due `after` more seconds."""
        advance_clock(self.link, after * 1000)
        lease = Lease(self.link, "test")
        lease.open({})
        lease.fetch((), 0)
        jobs = sorted(lease.fetch(["default"], 1000, idle=True).jobs)
        lease.fetch((), 0, done=[job[0] for job in jobs])
        return jobs

    def take(self, after=0):
        """The worker and the decoded lines of each such job."""
        jobs = self.fetch(after)
        return [(ticket.worker, [*map(json.loads, body.split(b"\n"))]) for _, ticket, body in jobs]

    def workers(self, after=0):
        return Counter(worker for worker, _ in self.take(after))
