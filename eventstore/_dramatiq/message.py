"""A fetched job in the shape of a Dramatiq message, which is how middleware sees it."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from dramatiq import Message, MessageProxy

from eventstore._execution.failures import release_frames
from eventstore._jobs.delivery import Delivery
from eventstore._jobs.outcomes import DONE, Dead, Retry, Share, Snooze, Split
from eventstore._jobs.records import MESSAGE, Body, Failure, Header
from eventstore._support.hiding import masked

# Where a Dramatiq message for a worker class carries it.
LINEAGE_OPTION = "eventstore_lineage"


class JobMessage(Delivery, MessageProxy):
    failed = False
    is_dramatiq_message = False
    _exception = None
    _decoded: Message[Any] | None = None

    def __init__(self, id: str, header: Header, body: bytes) -> None:
        self.message_id = id
        self.queue_name = header.queue
        self.actor_name = header.worker
        self.message_timestamp = header.enqueued_ms
        self.options = {}
        Delivery.__init__(self, id, header, body)

    @property
    def message(self) -> JobMessage:
        """The Worker's queue holds items that have a message."""
        return self

    @property
    def _message(self) -> Message[Any]:  # type: ignore[override]
        # Built only for middleware that asks for more than the fields above.
        fields = (self.queue_name, self.actor_name, self.args, self.kwargs, self.options)
        return self._decoded or Message(*fields, self.message_id, self.message_timestamp)

    def asdict(self) -> dict[str, Any]:
        """Error trackers send this, so it is masked. A copy may be queued again, so it is not."""
        fields = self._message.asdict()
        if hidden := self.header.hidden_fields:
            fields["args"] = tuple(masked(text.encode(), hidden).decode() for text in self.args)
        return fields

    def retry(self, delay_ms: int) -> None:
        """Dramatiq retries by enqueueing and then acking. Here the two become one atomic step."""
        error = self._exception
        outcome = Retry(delay_ms, self._failure(error)) if error else Snooze(delay_ms)
        self.outcome = Split((Share(outcome, Body.repack(self.encode())),)) if self._decoded else outcome

    def end(self) -> None:
        """Has the outcome applied, once middleware has had its say."""
        if self.outcome is DONE and (self.failed or self._exception):
            error = self._exception
            self.outcome = Dead(
                self._failure(error) if error else Failure("Rejected", "A middleware failed this job.")
            )
        if holder := self.holder:
            holder.apply(self)

    def take_error(self) -> BaseException | None:
        """The handler's, or else a middleware's."""
        error, self.error, self._exception = self.error or self._exception, None, None
        return error

    def clear_exception(self) -> None:
        if self._exception is not None:
            release_frames(self._exception)
            release_frames(self.take_error() or self._exception)

    def _failure(self, error: BaseException) -> Failure:
        return Failure.of(error, hidden=bool(self.header.hidden_fields))

    def _decode(self, body: bytes) -> None:
        if self.header.kind != MESSAGE:
            raise ValueError("unknown kind of job")
        message = self._decoded = Message.decode(body)
        self.args, self.kwargs, self.options = message.args, message.kwargs, message.options
        self.lineage, self.is_dramatiq_message = message.options.get(LINEAGE_OPTION), True
        self.message_id, self.message_timestamp = message.message_id, message.message_timestamp

    def __str__(self) -> str:
        # Dramatiq logs this, so it leaves the arguments out.
        return f"{self.actor_name} job {self.id}"

    __repr__ = __str__
    __eq__ = object.__eq__
    __hash__ = object.__hash__


current_message: ContextVar[JobMessage | None] = ContextVar("eventstore_message", default=None)
