"""A worker process cut down to one fetcher."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from eventstore._jobs.delivery import Delivery
from eventstore._jobs.engine import ProcessOptions
from eventstore._redis.fetcher import Fetcher
from eventstore._redis.held import HeldJobs
from eventstore._redis.work_queue import WorkQueue
from tests.support.kit import Lease
from tests.support.storage import HOUR, add, job, link_to, read
from tests.support.waiting import wait_for


class Process:
    """A fetcher with no threads, so that a test says what happens when."""

    def __init__(self, server, queue="default", lease="one", work=None, role="everything"):
        self.server, self.link = server, link_to(server)
        self.runtime = SimpleNamespace(open=lambda stored: Delivery(*stored))
        self.options, self.work = ProcessOptions(role=role), work or WorkQueue(8, 8)
        self.rules, self.stuck = SimpleNamespace(current={}), SimpleNamespace(described=[])
        self.has_one_server = True
        self.before_sending = []
        lease, held = Lease(link_to(server), lease), HeldJobs(self.link, self.runtime, HOUR)
        self.fetcher = Fetcher(lease, self, held, None, threading.Event())
        self.fetcher.queues = (queue,)

    def close(self):
        self.link.close()
        self.fetcher.lease.connection.close()

    def describe(self):
        return {}

    def suspects_since(self):
        return float("inf")

    def in_turn(self, queues):
        while self.before_sending:
            self.before_sending.pop()()
        return queues

    def become_quiet(self):
        self.fetcher.step()
        self.wait(lambda: self.link.run("nudge", "one"), after=0.01)
        read(self.link, "DEL", "nudge:one")  # On a slow machine, the wait may have ended by itself.

    def wait(self, action, after=0.0):
        """One turn, in whose wait the action comes. Returns whether a fetch was behind that wait."""
        with ThreadPoolExecutor() as pool:
            turn = pool.submit(self.fetcher.step)
            wait_for(lambda: self.blocked() or turn.done())
            has_fetch, since = any(int(each["qbuf"]) for each in self.blocked()), time.monotonic()
            wait_for(lambda: time.monotonic() - since >= after)
            action()
            turn.result()
        return has_fetch

    def blocked(self):
        return [each for each in self.server.client.client_list() if "b" in each["flags"]]

    def add_job(self):
        self.added_at = time.monotonic()
        add(self.link, job(b'{"args":[],"kwargs":{}}'))

    def change_rules(self):
        self.rules.current = {"Worker": {"name": "Worker", "deferred_by": "a flag"}}
