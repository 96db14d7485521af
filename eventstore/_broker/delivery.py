"""One attempt at one job, in the shape of a Dramatiq message."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

import msgspec
from dramatiq import Message, MessageProxy

from eventstore._storage.records import CALL, EVENTS, MESSAGE, Failure, Part, Ticket
from eventstore._support.lineage import Lineage

# Where a Dramatiq message for a worker class carries it.
LINEAGE_OPTION = "eventstore_lineage"


class Call(msgspec.Struct, omit_defaults=True):
    """The body of a plain job."""

    args: Any
    kwargs: Any
    lineage: Lineage | None = None


class _StoredCall(msgspec.Struct):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    lineage: Lineage | None = None


_decode_call = msgspec.json.Decoder(_StoredCall).decode


class Unreadable(Exception):
    """This code cannot run the job, but another release may. The text holds no payload value."""


class Holder(Protocol):
    def finish(self, delivery: Delivery) -> None: ...

    def abandon(self, delivery: Delivery, thread_id: int) -> None:
        """Finishes a job whose thread is stuck, and replaces the thread."""


class Delivery(MessageProxy):
    """Raises if the body cannot be decoded."""

    holder: Holder | None = None
    fetched_at = 0.0
    started_at = 0.0
    microseconds = 0
    is_async = False
    lineage: Lineage | None = None
    outcome: Sequence[Part] = ()
    unfinished: Callable[[], Sequence[Part]] | None = None
    """Set while a grouped job runs: stops it, and gives what it has yet to do."""

    failed = False
    _exception = None
    _dramatiq_message: Message[Any] | None = None

    def __init__(self, id: str, ticket: Ticket, body: bytes) -> None:
        self.id = self.message_id = id
        self.ticket = ticket
        self.queue_name = ticket.queue
        self.actor_name = ticket.worker
        self.message_timestamp = ticket.enqueued_ms
        self.options = {}
        self.is_dramatiq_message = ticket.kind == MESSAGE
        if ticket.kind == EVENTS:
            # Text, so that nothing a handler does to its event can reach a retry.
            self.args, self.kwargs = tuple(body.decode().split("\n")), {}
        elif ticket.kind == CALL:
            call = _decode_call(body)
            self.args, self.kwargs, self.lineage = call.args, call.kwargs, call.lineage
        elif ticket.kind == MESSAGE:
            message = self._dramatiq_message = Message.decode(body)
            self.args, self.kwargs, self.options = message.args, message.kwargs, message.options
            self.lineage = message.options.get(LINEAGE_OPTION)
            self.message_id, self.message_timestamp = message.message_id, message.message_timestamp
        else:
            raise ValueError("unknown kind of job")

    @property
    def _message(self) -> Message[Any]:  # type: ignore[override]
        # Built only for middleware that asks for more than the fields above.
        return self._dramatiq_message or Message(
            self.queue_name,
            self.actor_name,
            self.args,
            self.kwargs,
            self.options,
            self.message_id,
            self.message_timestamp,
        )

    @property
    def size(self) -> int:
        """How many times the handler is called."""
        return len(self.args) if self.ticket.kind == EVENTS else 1

    def conclude(self) -> Sequence[Part]:
        """The outcome, once middleware has had its say. Nothing means done."""
        if not self.outcome and (self.failed or self._exception):
            error, hidden = self._exception, bool(self.ticket.hidden_fields)
            rejected = Failure("Rejected", "A middleware failed this job.")
            self.outcome = [Part("dead", failure=Failure.of(error, hidden=hidden) if error else rejected)]
        return self.outcome

    def clear_exception(self) -> None:
        if self._exception is not None:
            release_frames(self._exception)
            self._exception = None

    def __str__(self) -> str:
        # Dramatiq logs this, so it leaves the arguments out.
        return f"{self.actor_name} job {self.id}"

    __repr__ = __str__
    __eq__ = object.__eq__
    __hash__ = object.__hash__


def release_frames(error: BaseException) -> None:
    """Frees the locals of a failed handler now. In a cycle, they would wait for a full collection."""
    seen = set()
    linked: list[BaseException | None] = [error]
    while linked:
        link = linked.pop()
        if link is None or id(link) in seen:
            continue
        seen.add(id(link))
        # Not by assignment, which a frozen dataclass refuses. Not by clearing the frames either:
        # that would close any coroutine that the error passed through and that is still at work.
        BaseException.with_traceback(link, None)
        linked += link.__cause__, link.__context__
        if isinstance(link, BaseExceptionGroup):
            linked += link.exceptions


current_delivery: ContextVar[Delivery | None] = ContextVar("eventstore_delivery", default=None)
