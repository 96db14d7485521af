"""The subscriptions of an application: declared once, then frozen."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, overload

from eventstore._event.cloud_event import CloudEvent, known_events
from eventstore._event.definition import refuse_event_lookalikes
from eventstore._support.durations import Duration, milliseconds
from eventstore._support.lookalikes import first_lookalike
from eventstore._support.names import describe, is_redefinition
from eventstore._worker.application_worker import known_workers
from eventstore._worker.other_systems import refuse_lookalikes
from eventstore._worker.subscriber import Subscriber
from eventstore.errors import ConfigurationError, FrozenRegistry, InvalidEvent, InvalidSubscriber

E = TypeVar("E", bound=CloudEvent[Any])

FROZEN = (
    "Subscriptions are frozen once configure has run. Subscribe in the register method of a "
    "BaseSubscriptions class, and list that class in EventStore.configure."
)


@dataclass(frozen=True)
class Subscription:
    worker: type[Subscriber[Any]]
    event_class: type[CloudEvent[Any]]
    when: Callable[[Any], object] | None
    delay_ms: int
    group_size: int
    group: str

    @cached_property
    def looks_at_events(self) -> bool:
        hidden = self.event_class._concrete_definition().hidden_fields
        return bool(self.when or self.worker._is_ordered or self.worker.deduplicate or hidden)


class Registry:
    def __init__(self) -> None:
        self._by_type: dict[str, list[Subscription]] = {}
        self._group: str | None = None

    @overload
    def subscribe(
        self,
        worker: type[Subscriber[Any]],
        *,
        to: type[E],
        when: Callable[[E], object] | None = None,
        delay: Duration | None = None,
        group_size: int = 10,
    ) -> None: ...

    @overload
    def subscribe(
        self,
        worker: type[Subscriber[Any]],
        *,
        to: Sequence[type[CloudEvent[Any]]],
        when: Callable[[Any], object] | None = None,
        delay: Duration | None = None,
        group_size: int = 10,
    ) -> None: ...

    def subscribe(
        self,
        worker: type[Subscriber[Any]],
        *,
        to: Any,
        when: Callable[[Any], object] | None = None,
        delay: Duration | None = None,
        group_size: int = 10,
    ) -> None:
        """Sends each event of exactly the class `to`, or of one in that list, to `worker` as a job."""
        group = self._group
        if group is None:
            raise FrozenRegistry(FROZEN)
        _check_worker(group, worker)
        where = f"{group}: {worker.__name__}"
        if when is not None and not _takes_an_event(when):
            raise InvalidSubscriber(f"{where}: when must be a plain function of the event, not async.")
        if type(group_size) is not int or group_size < 1:
            raise InvalidSubscriber(f"{where}: group_size is {group_size!r}. Give a whole number from 1.")
        try:
            delay_ms = 0 if delay is None else milliseconds(delay, f"{where}: delay")
        except ConfigurationError as error:
            raise InvalidSubscriber(str(error)) from None
        for event_class in _event_classes(where, to):
            if mismatch := worker._refusal_of(event_class):
                raise InvalidSubscriber(f"{group}: {mismatch}")
            self._add(Subscription(worker, event_class, when, delay_ms, group_size, group))

    def _add(self, subscription: Subscription) -> None:
        worker, event_class = subscription.worker, subscription.event_class
        subscriptions = self._by_type.setdefault(event_class.type, [])
        for earlier in subscriptions:
            if earlier.worker is worker and earlier.event_class is event_class:
                raise InvalidSubscriber(
                    f"{worker.__name__} subscribes to {event_class.__name__} twice, in {earlier.group} and "
                    f"in {subscription.group}. Keep one. If a group extends another, list only the subclass."
                )
        subscriptions.append(subscription)

    def _declare(self, groups: Sequence[type[BaseSubscriptions]]) -> None:
        if not isinstance(groups, list | tuple):
            raise ConfigurationError(
                f"configure takes a list of subscription groups, got {describe(groups)}."
            )
        try:
            for group in groups:
                if not (isinstance(group, type) and issubclass(group, BaseSubscriptions)):
                    raise InvalidSubscriber(
                        f"configure takes BaseSubscriptions classes, got {describe(group)}."
                    )
                if inspect.iscoroutinefunction(group.register) or inspect.isgeneratorfunction(group.register):
                    raise InvalidSubscriber(f"{group.__name__}.register must be a plain method, not async.")
                self._group = group.__name__
                group(self).register()
        finally:
            self._group = None
        # Again, for what a decorator or an assignment has added since each was defined.
        for worker in known_workers.classes():
            refuse_lookalikes(worker)
        for event_class in known_events.classes():
            refuse_event_lookalikes(event_class)

    def _all_subscriptions(self) -> Iterator[Subscription]:
        for subscriptions in self._by_type.values():
            yield from subscriptions

    def _subscriptions_to(self, event_class: type[CloudEvent[Any]]) -> Sequence[Subscription]:
        definition = event_class._concrete_definition()
        subscriptions = self._by_type.get(definition.type, ())
        # A class that was defined after configure may have taken another's type.
        owner = subscriptions[0].event_class if subscriptions else event_class
        if owner is not event_class and not is_redefinition(owner, event_class):
            raise ConfigurationError(known_events.clash(owner, event_class, definition.type))
        for subscription in subscriptions:
            if subscription.worker._unchecked_script:
                subscription.worker._require_known_name()
        return subscriptions


class BaseSubscriptions:
    """The subscriptions of one bounded context: that of the workers, not of the events."""

    _hooks = ("register",)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if problem := first_lookalike(cls, {}):
            raise InvalidSubscriber(problem)

    def __init__(self, store: Registry) -> None:
        self.store = store

    def register(self) -> None:
        """Call `self.store.subscribe` here."""
        raise InvalidSubscriber(f"{type(self).__name__} must define register(self).")


def _check_worker(group: str, worker: object) -> None:
    if not (isinstance(worker, type) and issubclass(worker, Subscriber)):
        raise InvalidSubscriber(f"{group} subscribes {describe(worker)}. Give a subclass of Subscriber.")
    if not worker._is_concrete():
        raise InvalidSubscriber(f"{group} subscribes {worker.__name__}, which must define handle_event.")


def _takes_an_event(when: Any) -> bool:
    try:
        inspect.signature(when).bind(None)
    except TypeError:
        return False
    except ValueError:
        pass  # A built-in with no signature.
    return not inspect.iscoroutinefunction(when)


def _event_classes(where: str, to: object) -> Sequence[type[CloudEvent[Any]]]:
    classes: list[Any] = list(to) if isinstance(to, list | tuple) else [to]
    if not classes:
        raise InvalidEvent(f"{where} subscribes to an empty list. Name at least one event class.")
    for cls in classes:
        if not (isinstance(cls, type) and issubclass(cls, CloudEvent)):
            raise InvalidEvent(f"{where} subscribes to {describe(cls)}. Give an event class.")
        if cls._definition is None:
            raise InvalidEvent(
                f"{where} subscribes to {cls.__name__}, which is abstract. Events match by their exact "
                "class, so list the concrete ones."
            )
    return classes
