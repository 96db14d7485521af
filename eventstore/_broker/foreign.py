"""Our jobs on another Dramatiq broker, where each travels in a message's options."""

from __future__ import annotations

import base64
import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

import dramatiq
import msgspec

from eventstore._broker.actor import JobActor
from eventstore._broker.async_hooks import await_async_hooks
from eventstore._broker.clean_context import isolate_jobs
from eventstore._broker.delivery import Delivery, current_delivery
from eventstore._storage.ids import assign_ids
from eventstore._storage.records import MESSAGE, Body, Failure, NewJob, Part, Ticket
from eventstore.errors import PublishError

logger = logging.getLogger("eventstore.worker")

_OPTION = "eventstore"
_HELD_RETRY_MS = 5_000


class _Carried(msgspec.Struct, omit_defaults=True):
    ticket: Ticket
    body: str  # Base64 if compressed or a Dramatiq message, and otherwise the JSON itself.
    failure: Failure | None = None

    @classmethod
    def of(cls, job: NewJob) -> _Carried:
        ticket = msgspec.structs.replace(
            job.ticket,
            compressed=job.body.compressed,
            enqueued_ms=job.ticket.enqueued_ms or int(time.time() * 1000),
        )
        stored = base64.b64encode(job.body.stored) if _is_binary(ticket) else job.body.stored
        return cls(ticket, stored.decode(), job.failure)

    def opened(self) -> Body:
        stored = base64.b64decode(self.body) if _is_binary(self.ticket) else self.body.encode()
        return Body(stored, self.ticket.compressed)


def _is_binary(ticket: Ticket) -> bool:
    return ticket.compressed or ticket.kind == MESSAGE


def _carried_by(message: Any) -> _Carried:
    if _OPTION in message.options:
        return msgspec.convert(message.options[_OPTION], _Carried)
    return _Carried.of(
        NewJob(Ticket(message.queue_name, message.actor_name, MESSAGE), Body(message.encode()))
    )


def carried_job(message: dramatiq.Message[Any]) -> NewJob | None:
    """The job of ours that a message carries, if it does."""
    if _OPTION not in message.options:
        return None
    carried = _carried_by(message)
    return NewJob(carried.ticket, carried.opened(), failure=carried.failure)


class ForeignBroker(dramatiq.Middleware):
    """Sends our jobs through `broker`, and as its middleware, carries out their outcomes."""

    def __init__(self, broker: dramatiq.Broker, hold_for_ms: int) -> None:
        self.broker = broker
        self._hold_for_ms = hold_for_ms

    def install(self) -> None:
        # First, so that its after-hook comes last, once Dramatiq's Retries has failed the message.
        self.broker.middleware.insert(0, self)
        self._await_async_hooks()

    def _await_async_hooks(self) -> None:
        for middleware in self.broker.middleware:
            await_async_hooks(middleware)

    def send(self, jobs: Sequence[NewJob], inherited: Mapping[str, Any] | None = None) -> None:
        for sent, job in enumerate(jobs):
            options = {**(inherited or {}), _OPTION: msgspec.to_builtins(_Carried.of(job))}
            message: Any = dramatiq.Message(job.ticket.queue, job.ticket.worker, (), {}, options, job.id)
            delay = 0 if job.failure else max(job.delay_ms, job.due_ms - int(time.time() * 1000))
            try:
                self.broker.enqueue(message, delay=delay or None)
            except Exception as error:
                raise PublishError(
                    f"{type(self.broker).__name__} failed with {type(error).__name__} after {sent} of "
                    f"{len(jobs)} jobs. The outcome is unknown for the next, and the rest were not queued.",
                    outcome_unknown=True,
                ) from error

    def before_worker_boot(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        self._await_async_hooks()  # Of middleware that was added since.

    def after_worker_thread_boot(self, broker: dramatiq.Broker, thread: dramatiq.WorkerThread) -> None:
        isolate_jobs(thread)

    def before_process_message(self, broker: dramatiq.Broker, message: dramatiq.MessageProxy) -> None:
        current_delivery.set(None)
        if not isinstance(broker.actors.get(message.actor_name), JobActor):
            return
        carried = _carried_by(message)
        if carried.failure:
            message.fail()
        else:
            current_delivery.set(Delivery(message.message_id, carried.ticket, carried.opened().unpack()))

    def after_process_message(
        self,
        broker: dramatiq.Broker,
        message: dramatiq.MessageProxy,
        *,
        result: Any = None,
        exception: BaseException | None = None,
    ) -> None:
        delivery = current_delivery.get()
        current_delivery.set(None)
        parts = [self._without_holding(delivery, part) for part in delivery.outcome] if delivery else []
        if (exception is None and not parts) or not isinstance(
            broker.actors.get(message.actor_name), JobActor
        ):
            return
        message.fail()
        if parts and (parts[0].state != "dead" or parts[0].body):
            try:
                # The options hold callbacks, the rest of a pipeline, and other middleware's context.
                self.send(_successors(message, parts), message.options)
                message.failed = False
            except PublishError as error:
                logger.error(
                    "Job %s is dead, as its retry could not be queued: %s", message.message_id, error
                )

    def _without_holding(self, delivery: Delivery, part: Part) -> Part:
        """Another broker has nowhere to hold a job, so it comes round again, and spends no retry."""
        if part.state != "held":
            return part
        if time.time() * 1000 - delivery.ticket.enqueued_ms > self._hold_for_ms:
            return msgspec.structs.replace(part, state="dead")
        return Part("retry", _HELD_RETRY_MS, body=part.body)


def _successors(message: dramatiq.MessageProxy, parts: Sequence[Part]) -> list[NewJob]:
    carried = _carried_by(message)
    jobs = [
        NewJob(
            msgspec.structs.replace(
                carried.ticket,
                failures=carried.ticket.failures + bool(part.failure),
                ready_ms=int(time.time() * 1000) + part.delay_ms,
            ),
            part.body or carried.opened(),
            part.delay_ms,
            failure=part.failure if part.state == "dead" else None,
        )
        for part in parts
    ]
    assign_ids(jobs)
    jobs[0].id = message.message_id
    return jobs
