"""Runs a stored job in the calling thread, as a worker would, for the test helpers."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import Context
from typing import Any, NamedTuple, cast

import dramatiq
from dramatiq.asyncio import get_event_loop_thread
from dramatiq.middleware import AsyncIO

from eventstore._broker.delivery import Delivery
from eventstore._broker.redis_broker import RedisBroker
from eventstore._broker.unpacking import unpack
from eventstore._storage.reading import StoredJob
from eventstore._storage.records import Part

__tracebackhide__ = True


class Outcome(NamedTuple):
    parts: Sequence[Part]  # Nothing means done.
    error: BaseException | None


def run_inline(broker: RedisBroker, job: StoredJob) -> Outcome:
    """Writes nothing to storage: the caller records the outcome, or does not."""
    delivery = unpack(job, broker.actors)
    if isinstance(delivery, Part):
        return Outcome([delivery], None)
    consumer = delivery.holder = _Consumer(broker)
    thread = dramatiq.WorkerThread(
        broker=broker,
        consumers=cast(Any, {delivery.queue_name: consumer}),
        work_queue=cast(Any, consumer),
        worker_timeout=0,
    )
    with ExitStack() as stack:
        # A worker's thread has no running loop, so a plain handler may call asyncio.run.
        stack.callback(asyncio._set_running_loop, asyncio._get_running_loop())
        asyncio._set_running_loop(None)
        if delivery.is_dramatiq_message:
            _start_loop_for_actors(broker, stack)
        # As in a worker, the job sees no ContextVar that the test has set.
        Context().run(thread.process_message, delivery)
    return Outcome(delivery.outcome, consumer.error)


def _start_loop_for_actors(broker: RedisBroker, stack: ExitStack) -> None:
    for middleware in cast(list[Any], broker.middleware):
        if isinstance(middleware, AsyncIO) and get_event_loop_thread() is None:
            cast(Any, middleware).before_worker_boot(broker, None)
            stack.callback(middleware.after_worker_shutdown, broker, None)


class _Consumer:
    """What a delivery and Dramatiq's WorkerThread call back."""

    def __init__(self, broker: RedisBroker) -> None:
        self._broker = broker
        self.error: BaseException | None = None

    def post_process_message(self, delivery: Delivery) -> None:
        signal = "nack" if delivery.failed else "ack"
        self._broker.emit_before(signal, delivery)
        self.finish(delivery)
        self._broker.emit_after(signal, delivery)

    def finish(self, delivery: Delivery) -> None:
        delivery.conclude()
        # Taken off the delivery, so that its traceback is kept for the test's report.
        self.error, delivery._exception = delivery._exception, None

    def abandon(self, delivery: Delivery, thread_id: int) -> None:
        """The test's own thread cannot be replaced."""

    def task_done(self) -> None:
        pass
