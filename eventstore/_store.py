"""The store: an application's registry, workers and broker, wired together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any
from weakref import WeakSet

import dramatiq

from eventstore._broker.actor import JobActor
from eventstore._broker.delivery import Delivery
from eventstore._broker.foreign import ForeignBroker
from eventstore._broker.redis_broker import RedisBroker
from eventstore._config.settings import Settings
from eventstore._dispatch.fan_out import jobs_for_event, jobs_for_group
from eventstore._dispatch.registry import Registry
from eventstore._dispatch.rejudging import Rejudging
from eventstore._event.cloud_event import CloudEvent
from eventstore._outbox.backend import backend_for
from eventstore._outbox.courier import Courier
from eventstore._outbox.sender import Sender
from eventstore._policies import organization
from eventstore._policies.gate import WorkerGate
from eventstore._routing.router import Router
from eventstore._storage.records import NewJob, Ticket
from eventstore._support.lineage import current_lineage
from eventstore._support.names import describe, is_local, is_redefinition
from eventstore._telemetry.tracing import traced_event, traced_group
from eventstore._worker.application_worker import ApplicationWorker, known_workers
from eventstore._worker.execution import Execution
from eventstore._worker.subscriber import Subscriber, publishable
from eventstore.errors import ConfigurationError, InvalidEvent

_Planned = tuple[list[NewJob], Sequence[CloudEvent[Any]]]

_NEEDS_OUR_BROKER = (
    "max_interruptions",
    "weight",
    "concurrency_limit",
    "rate_limit",
    "ordering_key",
    "deduplicate",
    "defer_on",
    "cron",
)


class Store(Registry):
    """What `EventStore.configure` returns, and what the `EventStore` class methods forward to."""

    def __init__(
        self, settings: Settings, transport: RedisBroker | ForeignBroker, router: Router | None = None, /
    ) -> None:
        super().__init__()
        self._settings = settings
        self._transport = transport
        self._router = router or Router()
        self._backend = backend_for(settings)
        self._courier = Courier(transport, self._router, self._backend, settings.namespace)
        sender = Sender(self._courier, self._backend)
        self._send, self._asend = sender.send, sender.asend
        self._tickets: dict[type[ApplicationWorker], Ticket] = {}
        self._owners: dict[str, type[ApplicationWorker]] = {}
        self._displaced: WeakSet[type[ApplicationWorker]] = WeakSet()

    @property
    def broker(self) -> dramatiq.Broker:
        transport = self._transport
        return transport.broker if isinstance(transport, ForeignBroker) else transport

    def publish(
        self, event: CloudEvent[Any], *, session: object = None, using: str | None = None, outbox: bool = True
    ) -> None:
        """Queues the event for every matching subscriber, or raises `PublishError`.

        Inside a transaction it is delivered if and only if that commits. A SQLAlchemy `session`, or Django's
        database `using`, says which transaction. `outbox=False` sends it at once.
        """
        with traced_event(event) as event:
            self._send(*self._plan(event), session, using, outbox)

    def publish_group(
        self,
        events: Iterable[CloudEvent[Any]],
        *,
        session: object = None,
        using: str | None = None,
        outbox: bool = True,
    ) -> None:
        """Publishes events of one class, several to a job."""
        with traced_group(events) as events:
            self._send(*self._plan_group(events), session, using, outbox)

    async def apublish(
        self, event: CloudEvent[Any], *, session: object = None, using: str | None = None, outbox: bool = True
    ) -> None:
        with traced_event(event) as event:
            await self._asend(*self._plan(event), session, using, outbox)

    async def apublish_group(
        self,
        events: Iterable[CloudEvent[Any]],
        *,
        session: object = None,
        using: str | None = None,
        outbox: bool = True,
    ) -> None:
        with traced_group(events) as events:
            await self._asend(*self._plan_group(events), session, using, outbox)

    def _plan(self, event: CloudEvent[Any]) -> _Planned:
        event = publishable(event)._within(current_lineage.get())
        if self._settings.require_organization:
            organization.check_event(event)
        return jobs_for_event(self, self._subscriptions_to(type(event)), event), (event,)

    def _plan_group(self, events: Iterable[CloudEvent[Any]]) -> _Planned:
        if not isinstance(events, Iterable):
            raise InvalidEvent(f"publish_group takes a list of events, got {describe(events)}.")
        lineage = current_lineage.get()
        group = [publishable(event)._within(lineage) for event in events]
        if not group:
            return [], ()
        cls = type(group[0])
        for index, event in enumerate(group):
            if type(event) is not cls:
                raise InvalidEvent(
                    f"publish_group takes events of one class, but index {index} is {type(event).__name__} "
                    f"and index 0 is {cls.__name__}. Publish one group for each class."
                )
            if self._settings.require_organization:
                organization.check_event(event)
        return jobs_for_group(self, self._subscriptions_to(cls), group), group

    def _ticket_for(self, worker: type[ApplicationWorker]) -> Ticket:
        if worker not in self._tickets:
            self._declare_worker(worker)
        return self._tickets[worker]

    def _actor_for(self, worker: type[ApplicationWorker]) -> dramatiq.Actor[..., Any]:
        return self.broker.get_actor(self._ticket_for(worker).worker)

    def _declare_worker(self, worker: type[ApplicationWorker]) -> None:
        names = (worker.worker_name, *worker.previous_names)
        for name in names:
            self._check_name_is_free(worker, name)
        if isinstance(self._transport, ForeignBroker):
            _check_runs_on(self.broker, worker)
        if self._settings.require_organization:
            organization.check_cron_worker(worker)
        queue, gate = self._router.enrol(worker), WorkerGate.of(worker)
        execution: Callable[..., Execution] = partial(
            Execution,
            worker,
            self._settings,
            gate.health if gate else None,
            scope=self._backend.scope(worker),
        )

        def runnable(delivery: Delivery) -> Execution | Rejudging:
            if delivery.ticket.unjudged and issubclass(worker, Subscriber):
                subscriptions = [each for each in self._all_subscriptions() if each.worker is worker]
                return Rejudging(self, worker, subscriptions, delivery)
            return execution(delivery)

        if worker.data_consistency != "always":
            self._courier.replica_readers.update(names)
        ticket = Ticket(queue, worker.worker_name, worker._kind, worker.version, worker.max_interruptions)
        for name in names:
            self.broker.actors.pop(name, None)
            if (earlier := self._owners.get(name)) and is_local(earlier):
                self._tickets.pop(earlier, None)
                self._displaced.add(earlier)
            self._owners[name] = worker
            JobActor(
                runnable,
                broker=self.broker,
                name=name,
                ticket=ticket,
                keyed=worker._keyed,
                check_scope=worker._check_organization if self._settings.require_organization else None,
                obstacles=worker._obstacles,
                is_async=worker._is_async(),
                weight=worker.weight,
                gate=gate,
            )
        self._tickets[worker] = ticket

    def _cron_workers(self) -> dict[str, list[type[ApplicationWorker]]]:
        """By shard."""
        by_shard: dict[str, list[type[ApplicationWorker]]] = {}
        for name, worker in self._owners.items():
            if worker.cron and not worker.retired and name == worker.worker_name:
                by_shard.setdefault(self._router.route(worker).shard, []).append(worker)
        return by_shard

    def _may_displace(self, worker: type[ApplicationWorker], owner: type[ApplicationWorker]) -> bool:
        """Two tests may each define a worker of one name. The earlier can then no longer be queued."""
        subscribed = any(subscription.worker is owner for subscription in self._all_subscriptions())
        return is_local(worker) and is_local(owner) and not subscribed and worker not in self._displaced

    def _check_name_is_free(self, worker: type[ApplicationWorker], name: str) -> None:
        owner = self._owners.get(name)
        if owner and not is_redefinition(owner, worker) and not self._may_displace(worker, owner):
            raise ConfigurationError(known_workers.clash(owner, worker, name))
        if name in self.broker.actors and not isinstance(self.broker.actors[name], JobActor):
            raise ConfigurationError(
                f'{worker.__name__} and a Dramatiq actor both have the name "{name}". Rename one of them.'
            )


def _check_runs_on(broker: dramatiq.Broker, worker: type[ApplicationWorker]) -> None:
    needs = [name for name in _NEEDS_OUR_BROKER if getattr(worker, name) != getattr(ApplicationWorker, name)]
    if needs:
        raise ConfigurationError(
            f"{worker.__name__} sets {' and '.join(needs)}, which {type(broker).__name__} cannot honour. "
            "Remove that, or leave out broker= to use eventstore's own."
        )
