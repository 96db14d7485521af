"""A worker whose jobs are events."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic
from weakref import WeakSet

import msgspec
from typing_extensions import TypeVar

from eventstore._broker.delivery import Delivery, Unreadable
from eventstore._event.cloud_event import CloudEvent, read_known_event
from eventstore._policies import organization
from eventstore._storage.records import EVENTS, Ticket
from eventstore._support.lineage import Lineage, current_lineage
from eventstore._support.names import describe, describe_failure
from eventstore._worker import declared_events
from eventstore._worker.application_worker import ApplicationWorker
from eventstore.errors import ConfigurationError, InvalidEvent

E = TypeVar("E", bound=CloudEvent[Any], default=Any)


class Subscriber(ApplicationWorker, Generic[E]):
    """Reacts to events. Define `handle_event`, as a plain or an async method, and make it idempotent."""

    idempotent: ClassVar[bool] = True

    event: E

    _kind: ClassVar[str] = EVENTS
    _handler_name: ClassVar[str] = "handle_event"
    _hooks: ClassVar[Sequence[str]] = ("handle_event",)
    _fitting_events: ClassVar[WeakSet[type]]  # The event classes that were found to fit.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if "perform" in vars(cls):
            raise ConfigurationError(f"{cls.__name__} is a Subscriber: define handle_event, not perform.")
        cls._fitting_events = WeakSet()
        super().__init_subclass__(**kwargs)
        if cls._is_concrete():
            try:
                cls._signature.bind(None)
            except TypeError:
                raise ConfigurationError(f"{cls.__name__}.handle_event must take (self, event).") from None

    def handle_event(self, event: E) -> Any:
        raise NotImplementedError

    def perform(self, event: E, /) -> Any:
        return self.handle_event(event)

    @classmethod
    def _encode(cls, args: Sequence[Any], kwargs: dict[str, Any]) -> bytes:
        if len(args) != 1 or kwargs:
            raise InvalidEvent(f"{cls.__name__} is a Subscriber, so its one argument is an event.")
        event = publishable(args[0])
        if mismatch := cls._refusal_of(type(event)):
            raise InvalidEvent(mismatch)
        cls._require_known_name()
        return event._within(current_lineage.get()).to_json()

    @classmethod
    def _refusal_of(cls, event_class: type[CloudEvent[Any]]) -> str | None:
        if cls.retired or event_class in cls._fitting_events:
            return None
        if declared := declared_events.mismatch(cls, Subscriber, event_class):
            name = event_class.__name__
            return (
                f"{cls.__name__} {declared}, so it cannot take {name}. Give it the event that it declares, "
                f"or add {name} to its declaration, with |."
            )
        cls._fitting_events.add(event_class)
        return None

    @classmethod
    def _keyed(cls, ticket: Ticket, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Ticket:
        ticket = super()._keyed(ticket, args, kwargs)
        hidden = args[0]._concrete_definition().hidden_fields
        return msgspec.structs.replace(ticket, hidden_fields=hidden) if hidden else ticket

    @classmethod
    def _check_organization(cls, args: Sequence[Any]) -> None:
        organization.check_event(args[0]._within(current_lineage.get()))

    @classmethod
    def _read_arguments(cls, delivery: Delivery, index: int) -> tuple[tuple[Any, ...], Lineage | None]:
        try:
            event = read_known_event(delivery.args[index])
        except InvalidEvent as error:
            raise Unreadable(str(error)) from None
        except Exception as error:  # From an upcast or a validator, whose text may quote the payload.
            raise Unreadable(f"Reading the event raised {describe_failure(error)}.") from None
        return (event,), event._lineage_of_effects()

    def _begin(self) -> None:
        self.event = self.job.args[0]


def publishable(event: object) -> CloudEvent[Any]:
    if not isinstance(event, CloudEvent):
        raise InvalidEvent(f"Expected an event, got {describe(event)}. Make one, as in SomeEvent(data=...).")
    event._concrete_definition()
    return event
