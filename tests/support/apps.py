"""What the applications in these tests share."""

import textwrap

HEAD = """
import asyncio, itertools, os, time
from datetime import timedelta
import eventstore
from eventstore import *
from kit import *

class Ping(CloudEvent):
    event_category = "test"
    event_type = "ping"
    data_schema = {"type": "object"}

def ping(**data):
    EventStore.publish(Ping(data=data))

def timed(work=lambda: time.sleep(0.005), **fields):
    began = time.time()
    work()
    record(began=began, **fields)

def subscribing(*workers, **options):
    class Subscriptions(BaseSubscriptions):
        def register(self):
            for worker in workers:
                self.store.subscribe(worker, to=Ping, **options)
    return [Subscriptions]
"""


def app(source):
    return HEAD + textwrap.dedent(source)


def most_at_once(rows):
    """Of records that `timed` wrote."""
    changes = sorted([(row["began"], 1) for row in rows] + [(row["at"], -1) for row in rows])
    running = most = 0
    for _, change in changes:
        running += change
        most = max(most, running)
    return most
