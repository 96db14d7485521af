"""The application that these tests run in worker processes. A job names the action that it takes."""

import asyncio
import ctypes
import dataclasses
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time

from kit import is_open, record, wait_until_open

from eventstore import (
    ApplicationWorker,
    BaseSubscriptions,
    CloudEvent,
    EventStore,
    PermanentError,
    RetryError,
    Subscriber,
)

if is_open("broken_release"):
    raise ImportError("this release is broken")


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError

    __repr__ = __reduce__ = __str__


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int = 7


class Falsy(Exception):
    def __bool__(self):
        return False


ERRORS = {
    cls.__name__: cls
    for cls in (
        *(ValueError, KeyError, RetryError, PermanentError, SystemExit, KeyboardInterrupt, GeneratorExit),
        *(asyncio.CancelledError, Unprintable, Frozen, Falsy),
    )
}


class Actions:
    wait = staticmethod(wait_until_open)
    sleep = staticmethod(time.sleep)

    def nothing(self, *_):
        pass

    def fail(self, error="ValueError", times=1000):
        if self.job.attempt <= times:
            raise ERRORS[error]()

    def wait_for_own_gate(self, failing_pid=None):
        wait_until_open(os.getpid())
        if os.getpid() == failing_pid:
            raise ValueError

    def wait_then_fail(self, gate):
        wait_until_open(gate)
        self.fail(times=1)

    def crash(self, gate):
        wait_until_open(gate)
        os.kill(os.getpid(), signal.SIGKILL)

    def hold_gil(self, seconds):
        ctypes.PyDLL(None).sleep(seconds)

    def spin(self):
        while True:
            try:
                time.sleep(0.01)
            except Exception:
                continue

    def ignore_interrupts(self, gate):
        while not is_open(gate):
            try:
                wait_until_open(gate)
            except BaseException:
                continue

    def fail_holding_10_mb(self):
        gc.disable()  # Whether a collection happens to run must not decide the test.
        ballast = b"x" * 10_000_000
        error = ValueError()
        error.ballast = ballast
        raise error

    def grow(self, megabytes):
        sys.ballast = b"x" * megabytes * 2**20

    def terminate_a_fork(self):
        context = multiprocessing.get_context("fork")
        running = context.Event()
        child = context.Process(target=lambda: (running.set(), time.sleep(100)))
        child.start()
        running.wait()
        child.terminate()
        child.join()


class AsyncActions:
    async def rest(self, gate):
        while not is_open(gate):
            await asyncio.sleep(0.2)

    async def meet(self, count):
        await vars(sys).setdefault("barrier", asyncio.Barrier(count)).wait()

    async def ignore_cancellation(self):
        while True:
            try:
                await asyncio.sleep(100)
            except asyncio.CancelledError:
                continue

    async def fail_in_a_task_group(self):
        async def member():
            self.fail_holding_10_mb()

        async with asyncio.TaskGroup() as group:
            group.create_task(member())

    async def fail_by_way_of_a_shared_task(self):
        """As a client library does, whose reader catches an error, passes it on, and keeps running."""

        async def reader(reply):
            try:
                raise ValueError
            except ValueError as error:
                reply.set_exception(error)
            await self.rest("reader")
            record(name="reader", step="end")

        reply = asyncio.Future()
        sys.reader = asyncio.create_task(reader(reply))
        await reply


class Plain(Actions, ApplicationWorker):
    def perform(self, name, action="nothing", *args):
        record(name=name, step="start", attempt=self.job.attempt)
        getattr(self, action)(*args)
        record(name=name, step="end", threads=threading.active_count())

    def retries_exhausted(self, error):
        record(name=self.job.args[0], step="exhausted", error=type(error).__name__)


class Async(AsyncActions, Plain):
    async def perform(self, name, action="nothing", *args):
        record(name=name, step="start", attempt=self.job.attempt)
        if waiting := getattr(self, action)(*args):
            await waiting
        record(name=name, step="end")

    async def retries_exhausted(self, error):
        await asyncio.sleep(0)
        super().retries_exhausted(error)


class Hidden(Async):
    def perform(self, *args):
        return super().perform(*args)


class Quick:
    retries = 2
    no_retry_on = (LookupError,)

    def retry_in(self, attempt, error):
        record(name=self.job.args[0], step="retry_in", attempt=attempt, error=type(error).__name__)
        return 0.01


class Once:
    retries = 0


class Limited(Once):
    time_limit = 0.3


class BadHooks:
    retries = 1

    def retry_in(self, attempt, error):
        raise SystemExit


class BadHooksPlain(BadHooks, Plain):
    def retries_exhausted(self, error):
        raise SystemExit


class BadHooksAsync(BadHooks, Async):
    async def retries_exhausted(self, error):
        raise SystemExit


class SlowToGiveUp(Limited, Plain):
    def retries_exhausted(self, error):
        super().retries_exhausted(error)
        wait_until_open("give_up")


VARIANTS = [
    type(trait.__name__ + base.__name__, (trait, base), {})
    for trait in (Quick, Once, Limited)
    for base in (Plain, Async, Hidden)
]


class Happened(CloudEvent):
    event_category = "faults"
    event_type = "happened"
    data_schema = {"type": "object"}


class Listener(Actions, Subscriber):
    def handle_event(self, event):
        name, (action, *args) = event.data["name"], event.data["action"]
        record(name=name, step="start", attempt=self.job.attempt)
        event.data.clear()
        getattr(self, action)(*args)
        record(name=name, step="end")

    def retry_in(self, attempt, error):
        return 0.01


class Subscriptions(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Listener, to=Happened)


def happened(name, *action):
    return Happened(data={"name": name, "action": action or ["nothing"]})


def on_error(error, job):
    name = job.args[0] if isinstance(job.args[0], str) else None

    def note():
        record(name=name, step="on_error", error=type(error).__name__, attempt=job.attempt)

    async def note_later():
        note()

    if "BadHooks" in job.worker_name:
        raise SystemExit
    return note_later() if job.worker_name.endswith("Async") else note()


EventStore.configure([Subscriptions], on_error=on_error, wait_for_replicas=int(os.environ.get("REPLICAS", 0)))
