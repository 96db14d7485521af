"""`EventStore`: configures the process's one store, and forwards to it."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, cast

import dramatiq

from eventstore import _current
from eventstore._broker.foreign import ForeignBroker
from eventstore._broker.redis_broker import take_over_global_broker
from eventstore._config import settings as settings_module
from eventstore._config.project import is_module_name
from eventstore._config.settings import Settings
from eventstore._dispatch.registry import FROZEN, BaseSubscriptions, Registry
from eventstore._event.cloud_event import CloudEvent, known_events
from eventstore._outbox import backend
from eventstore._outbox.worker_relay import WorkerRelay
from eventstore._routing.router import Router, RoutingRule
from eventstore._storage.address import parse_address
from eventstore._storage.shards import shard_links
from eventstore._store import Store
from eventstore._support.durations import Duration, milliseconds
from eventstore._support.names import describe
from eventstore._worker.application_worker import known_workers
from eventstore._worker.cron import Cron
from eventstore._worker.deaths import DeathReports
from eventstore._worker.job import Job
from eventstore.errors import ConfigurationError, FrozenRegistry


class EventStore:
    @classmethod
    def configure(
        cls,
        groups: Sequence[type[BaseSubscriptions]],
        *,
        url: str | None = None,
        workers: Sequence[str] = (),
        namespace: str = "eventstore",
        routing_rules: Sequence[RoutingRule] = (),
        shards: Mapping[str, str] | None = None,
        database_url: str | None = None,
        replica_url: str | None = None,
        keep_inbox_for: Duration = timedelta(days=30),
        require_organization: bool = False,
        user_loader: Callable[[str], Any] | None = None,
        organization_loader: Callable[[str], Any] | None = None,
        on_error: Callable[[BaseException, Job], object] | None = None,
        middleware: Sequence[dramatiq.Middleware] = (),
        wave_size: int | None = 100,
        wave_delay: Duration = 10,
        wait_for_replicas: int = 0,
        max_dead_jobs: int | None = None,
        hold_for: Duration = timedelta(days=7),
        log_max_age: Duration = timedelta(hours=24),
        log_max_bytes: int = 64_000_000,
        broker: dramatiq.Broker | None = None,
    ) -> Store:
        """Builds the registry and freezes it. Call it once, at import. It opens no connection."""
        _require_unconfigured()
        settings = Settings(
            url=url,
            namespace=namespace,
            user_loader=user_loader,
            organization_loader=organization_loader,
            on_error=on_error,
            wave_size=wave_size,
            wave_delay_ms=milliseconds(wave_delay, "wave_delay"),
            wait_for_replicas=wait_for_replicas,
            max_dead_jobs=max_dead_jobs,
            hold_for_ms=milliseconds(hold_for, "hold_for"),
            shards={} if shards is None else shards,
            database_url=database_url,
            replica_url=replica_url,
            keep_inbox_for_ms=milliseconds(keep_inbox_for, "keep_inbox_for"),
            require_organization=require_organization,
            log_max_age_ms=milliseconds(log_max_age, "log_max_age"),
            log_max_bytes=log_max_bytes,
        )
        for each in ([url] if url else []) + list(settings.shards.values()):
            parse_address(each)
        router = Router(routing_rules, settings.shards)
        _import_workers(workers)
        store = _build(settings, router, groups, middleware, broker)
        _require_unconfigured()
        dramatiq.set_broker(store.broker)
        if _current.harness:
            _current.harness.divert(store.broker)
        _current.bound, settings_module.configured = store, settings
        return store

    @classmethod
    def publish(
        cls, event: CloudEvent[Any], *, session: object = None, using: str | None = None, outbox: bool = True
    ) -> None:
        """Queues the event for every matching subscriber, or raises `PublishError`.

        Inside a transaction it is delivered if and only if that commits. A SQLAlchemy `session`, or Django's
        database `using`, says which transaction. `outbox=False` sends it at once.
        """
        current_store().publish(event, session=session, using=using, outbox=outbox)

    @classmethod
    def publish_group(
        cls,
        events: Iterable[CloudEvent[Any]],
        *,
        session: object = None,
        using: str | None = None,
        outbox: bool = True,
    ) -> None:
        """Publishes events of one class, several to a job."""
        current_store().publish_group(events, session=session, using=using, outbox=outbox)

    @classmethod
    async def apublish(
        cls, event: CloudEvent[Any], *, session: object = None, using: str | None = None, outbox: bool = True
    ) -> None:
        await current_store().apublish(event, session=session, using=using, outbox=outbox)

    @classmethod
    async def apublish_group(
        cls,
        events: Iterable[CloudEvent[Any]],
        *,
        session: object = None,
        using: str | None = None,
        outbox: bool = True,
    ) -> None:
        await current_store().apublish_group(events, session=session, using=using, outbox=outbox)

    @classmethod
    def subscribe(cls, *args: Any, **kwargs: Any) -> None:
        """Always raises `FrozenRegistry`: subscriptions are declared in a `BaseSubscriptions` class."""
        raise FrozenRegistry(FROZEN)


def current_store() -> Store:
    return cast(Store, _current.store())


def _require_unconfigured() -> None:
    if _current.bound is not None:
        raise FrozenRegistry("EventStore.configure has already run. List every group in that one call.")


def _build(
    settings: Settings,
    router: Router,
    groups: Sequence[type[BaseSubscriptions]],
    middleware: Sequence[dramatiq.Middleware],
    broker: dramatiq.Broker | None,
) -> Store:
    if not isinstance(middleware, list | tuple) or not all(
        isinstance(m, dramatiq.Middleware) for m in middleware
    ):
        raise ConfigurationError("middleware must be a list of dramatiq.Middleware instances.")
    # Before the actors move to our broker, since a `register` may import modules that declare more.
    registry = Registry()
    registry._declare(groups)
    known_events.require_unique_names()
    known_workers.require_unique_names()
    if broker is None:
        store = Store(settings, take_over_global_broker(shard_links(settings), settings, router), router)
    else:
        _check_foreign(settings, broker)
        store = Store(settings, ForeignBroker(broker, settings.hold_for_ms), router)
    store._by_type = registry._by_type
    # A subscribed class comes last, in case a reload has left the catalog with another run of its statement.
    for worker in (*known_workers.classes(), *(each.worker for each in store._all_subscriptions())):
        store._ticket_for(worker)
    if isinstance(store._transport, ForeignBroker):
        store._transport.install()
    else:
        store.broker.add_middleware(Cron(store._cron_workers))
        store.broker.add_middleware(DeathReports())
        for queue in router.queues:
            store.broker.declare_queue(queue)
    if settings.database_url or backend.registered:
        store.broker.add_middleware(WorkerRelay(store._courier, store._backend, store._owners.keys))
    for each in middleware:
        store.broker.add_middleware(each)
    return store


def _check_foreign(settings: Settings, broker: object) -> None:
    if not isinstance(broker, dramatiq.Broker):
        raise ConfigurationError(f"broker must be a dramatiq.Broker, got {describe(broker)}.")
    for option in ("url", "shards", "wait_for_replicas", "max_dead_jobs"):
        if getattr(settings, option):
            raise ConfigurationError(
                f"{option}= applies to eventstore's own broker. Give it or broker=, not both."
            )


def _import_workers(names: Sequence[str]) -> None:
    if not isinstance(names, list | tuple) or not all(map(is_module_name, names)):
        raise ConfigurationError('workers must be a list of module names, as in workers=["shop.workers"].')
    for name in names:
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise ConfigurationError(f'workers names "{name}", but there is no such module.') from None
        children = pkgutil.iter_modules(getattr(module, "__path__", ()), f"{name}.")
        inside = [child.name for child in children if not child.name.endswith(".__main__")]
        _import_workers(list(filter(is_module_name, inside)))
