"""What lower layers may ask of the store that `configure` binds, and the seam for test helpers."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from eventstore._config.settings import NoApp, Settings, active_settings

if TYPE_CHECKING:
    from dramatiq import Actor, Broker

    from eventstore._event.cloud_event import CloudEvent
    from eventstore._routing.router import Router
    from eventstore._storage.records import NewJob, Ticket


class BoundStore(Protocol):
    _settings: Settings
    _router: Router

    def _ticket_for(self, worker: Any) -> Ticket: ...

    def _actor_for(self, worker: Any) -> Actor[..., Any]: ...

    @property
    def _send(self) -> Callable[..., None]:
        """Takes the jobs, then optionally their events, `session`, `using` and `outbox`."""

    @property
    def _asend(self) -> Callable[..., Awaitable[None]]: ...


class Harness(Protocol):
    """Takes Redis's place in a test, for every thread and task of the process."""

    def accept(
        self,
        jobs: Sequence[NewJob],
        events: Sequence[CloudEvent[Any]],
        rolled_back: Callable[[], bool] | None = None,
    ) -> None:
        """`rolled_back` comes with what was published in a transaction."""

    def stand_in_store(self) -> BoundStore:
        """For a test that has no application."""

    def divert(self, broker: Broker) -> None:
        """Also captures what plain actors send straight to another Dramatiq broker."""


bound: BoundStore | None = None
harness: Harness | None = None


def store() -> BoundStore:
    if bound is None:
        try:
            active_settings()
        except NoApp:
            if harness is None:
                raise
            return harness.stand_in_store()
    assert bound is not None
    return bound
