"""A worker whose jobs are events."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Generic

from typing_extensions import TypeVar

from eventstore._app.workers import ApplicationWorker
from eventstore._events.cloud_event import CloudEvent
from eventstore._jobs.records import EVENTS
from eventstore._jobs.worker import is_concrete, to_be_defined
from eventstore.errors import ConfigurationError

E = TypeVar("E", bound=CloudEvent[Any], default=Any)


class Subscriber(ApplicationWorker, Generic[E]):
    """Reacts to events. Define `handle_event`, as a plain or an async method, and make it idempotent."""

    idempotent: ClassVar[bool] = True

    event: E

    _kind: ClassVar[str] = EVENTS
    _handler_name: ClassVar[str] = "handle_event"
    _hooks: ClassVar[Sequence[str]] = ("handle_event",)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if "perform" in vars(cls):
            raise ConfigurationError(f"{cls.__name__} is a Subscriber: define handle_event, not perform.")
        super().__init_subclass__(**kwargs)
        if is_concrete(cls):
            try:
                cls._signature.bind(None)
            except TypeError:
                raise ConfigurationError(f"{cls.__name__}.handle_event must take (self, event).") from None

    @to_be_defined
    def handle_event(self, event: E) -> Any:
        """Reacts to one event. Define it as a plain or an async method."""
        raise NotImplementedError

    def perform(self, event: E, /) -> Any:
        return self.handle_event(event)
