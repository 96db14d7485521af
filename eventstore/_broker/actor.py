"""The Dramatiq actor behind a worker class."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import dramatiq
import msgspec

from eventstore._broker.delivery import LINEAGE_OPTION, Delivery, current_delivery
from eventstore._broker.event_loop import run_coroutine
from eventstore._event.cloud_event import CloudEvent, read_known_event
from eventstore._storage.records import EVENTS, MESSAGE, Ticket
from eventstore._support.lineage import current_lineage
from eventstore.errors import ConfigurationError, InvalidArguments, InvalidEvent

# Other options may be for an application's own middleware.
_IGNORED_OPTIONS = {
    **dict.fromkeys(("max_retries", "retry"), "Set retries on the class."),
    **dict.fromkeys(("min_backoff", "max_backoff"), "Define retry_in on the class."),
    **dict.fromkeys(("retry_when", "throws"), "Set no_retry_on on the class."),
    **dict.fromkeys(("time_limit", "soft_time_limit"), "Set time_limit on the class, in seconds."),
    **dict.fromkeys(
        ("max_age", "expires"), "Let the handler return early if self.job.enqueued_at is too old."
    ),
    **dict.fromkeys(("countdown", "eta"), "Use perform_in or perform_at."),
    "on_retry_exhausted": "Define retries_exhausted on the class.",
    "acks_late": "Remove it: a job is always acknowledged after it has run.",
}


class Runnable(Protocol):
    """Both forms record the job's outcome on the delivery, then raise its first error for middleware."""

    def run(self) -> None: ...

    async def arun(self) -> None: ...


class Gate(Protocol):
    def rules(self) -> Mapping[str, object]: ...

    def refresh(self, patience: float | None) -> None: ...


class JobActor(dramatiq.Actor[..., None]):
    def __init__(
        self,
        execution: Callable[[Delivery], Runnable],
        *,
        broker: dramatiq.Broker,
        name: str,
        ticket: Ticket,
        keyed: Callable[[Ticket, Sequence[Any], Mapping[str, Any]], Ticket],
        obstacles: Callable[[Delivery], list[str | None]],
        check_scope: Callable[[Sequence[Any]], None] | None,
        is_async: bool,
        weight: int = 1,
        gate: Gate | None = None,
    ) -> None:
        self._execution = execution
        self._ticket = ticket
        self._obstacles = obstacles
        self._check_scope = check_scope
        self._keyed = keyed
        self._is_async = is_async
        self._weight = weight
        self._gate = gate
        # These keep Dramatiq's own retries, time limit and error log away from our jobs.
        options = {"throws": BaseException, "time_limit": float("inf")}
        super().__init__(
            self.__call__,
            broker=broker,
            actor_name=name,
            queue_name=ticket.queue,
            priority=0,
            options=options,
        )

    def message_with_options(
        self, *, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None, **options: Any
    ) -> dramatiq.Message[None]:
        for name in _IGNORED_OPTIONS.keys() & options.keys():
            raise InvalidArguments(f"{self.actor_name} would ignore {name}. {_IGNORED_OPTIONS[name]}")
        if self._ticket.kind == EVENTS:
            if len(args) != 1 or kwargs or not isinstance(event := args[0], CloudEvent):
                raise InvalidEvent(f"{self.actor_name} is a Subscriber, so its one argument is an event.")
            event._concrete_definition()
        if self._check_scope:
            self._check_scope(args)
        if self._ticket.kind == EVENTS:
            args = (args[0]._within(current_lineage.get()).to_json().decode(),)
        elif lineage := current_lineage.get():
            options[LINEAGE_OPTION] = lineage
        return super().message_with_options(args=args, kwargs=kwargs, **options)

    def _ticket_for(self, message: dramatiq.Message[Any]) -> Ticket:
        args = (
            [read_known_event(text) for text in message.args] if self._ticket.kind == EVENTS else message.args
        )
        ticket = msgspec.structs.replace(self._ticket, queue=message.queue_name, kind=MESSAGE)
        return self._keyed(ticket, args, message.kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        delivery = current_delivery.get()
        if delivery is None or delivery.actor_name != self.actor_name:
            raise ConfigurationError(f"The actor {self.actor_name} runs only as a job. Use send().")
        if self._is_async:
            run_coroutine(self._execution(delivery).arun())
        else:
            self._execution(delivery).run()
