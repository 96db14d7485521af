"""The Dramatiq broker."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import dramatiq
from dramatiq.middleware import Middleware, MiddlewareError, default_middleware

from eventstore import _current
from eventstore._broker.actor import JobActor
from eventstore._broker.async_hooks import await_async_hooks
from eventstore._broker.clean_context import isolate_jobs
from eventstore._broker.consumption import Consumption, ProcessOptions, QueueConsumer
from eventstore._broker.delivery import Delivery, current_delivery
from eventstore._config.settings import DEFAULT_SHARD, Settings
from eventstore._routing.router import Router
from eventstore._storage.enqueue import enqueue
from eventstore._storage.ids import assign_ids
from eventstore._storage.link import Link
from eventstore._storage.records import MESSAGE, Body, Failure, NewJob, Part, Ticket
from eventstore._storage.shards import send_to_shards
from eventstore.errors import ConfigurationError

_JOB_SIGNALS = frozenset(("process_message", "skip_message", "ack", "nack"))
# These very classes. A subclass is the application's own middleware.
_STOCK_MIDDLEWARE = frozenset(default_middleware)


class RedisBroker(dramatiq.Broker):
    def __init__(
        self,
        links: Mapping[str, Link],
        settings: Settings,
        router: Router,
        middleware: list[Middleware] | None = None,
    ) -> None:
        self._links = links
        self._router = router
        self._process_options: ProcessOptions | None = None
        self._consumption: Consumption | None = None
        self._settings = settings
        self._job_hooks: dict[str, list[Callable[..., None]]] = {}
        super().__init__(middleware)

    def _send(self, jobs: Sequence[NewJob], asked_at: float | None = None) -> None:
        if len(self._links) == 1:
            enqueue(self._links[DEFAULT_SHARD], jobs, settings=self._settings, asked_at=asked_at)
        else:
            send_one = partial(enqueue, settings=self._settings, asked_at=asked_at)
            send_to_shards(self._links, self._router.shard_of, jobs, send_one)

    def declare_queue(self, queue_name: str) -> None:
        if queue_name not in self.queues:
            self.emit_before("declare_queue", queue_name)
            self.queues[queue_name] = None
            self.emit_after("declare_queue", queue_name)

    def enqueue(self, message: dramatiq.Message[Any], *, delay: int | None = None) -> dramatiq.Message[Any]:
        self.emit_before("enqueue", message, delay)
        delay_ms = max(int(delay or 0), 0)
        running: object = message
        if isinstance(running, Delivery) and running.holder:
            # Dramatiq retries by enqueueing and then acking. Here the two become one atomic step.
            error = running._exception
            body = Body.repack(message.encode()) if running.is_dramatiq_message else None
            running.outcome = [Part("retry", delay_ms, Failure.of(error) if error else None, body)]
        else:
            body = Body.pack(message.encode(), f"The message for {message.actor_name}")
            jobs = [NewJob(self._ticket_for(message), body, delay_ms)]
            assign_ids(jobs)
            if harness := _current.harness:
                harness.accept(jobs, ())
            else:
                self._send(jobs)
        self.emit_after("enqueue", message, delay)
        return message

    def _ticket_for(self, message: dramatiq.Message[Any]) -> Ticket:
        actor = self.actors.get(message.actor_name)
        if isinstance(actor, JobActor):
            return actor._ticket_for(message)
        return Ticket(message.queue_name, message.actor_name, MESSAGE)

    def consume(self, queue_name: str, prefetch: int = 1, timeout: int = 30_000) -> dramatiq.Consumer:
        if self._consumption is None:
            raise ConfigurationError("This broker is consumed only through a dramatiq.Worker.")
        return QueueConsumer(self._consumption, queue_name, timeout / 1000)

    def close(self) -> None:
        for link in self._links.values():
            link.close()

    def add_middleware(self, middleware: Middleware, **placement: type[Middleware] | None) -> None:
        await_async_hooks(middleware)
        super().add_middleware(middleware, **placement)
        self._job_hooks = {}

    def emit_before(self, signal: str, *args: Any, **kwargs: Any) -> None:
        if signal in _JOB_SIGNALS and isinstance(delivery := args[0], Delivery):
            if signal == "process_message":
                current_delivery.set(delivery)
            if not delivery.is_dramatiq_message:
                return self._call_job_hooks(f"before_{signal}", args, kwargs)
        elif signal == "worker_boot":
            self._job_hooks = {}
            options = self._process_options or ProcessOptions()
            self._consumption = Consumption(args[0], list(self._links.values()), options, self._settings)
        elif signal == "worker_shutdown" and self._consumption:
            self._consumption.stop_fetching()
        return super().emit_before(signal, *args, **kwargs)

    def emit_after(self, signal: str, *args: Any, **kwargs: Any) -> None:
        if signal in _JOB_SIGNALS and isinstance(delivery := args[0], Delivery):
            if signal in ("ack", "nack"):
                current_delivery.set(None)
            if not delivery.is_dramatiq_message:
                return self._call_job_hooks(f"after_{signal}", args, kwargs)
        elif signal == "worker_thread_boot":
            isolate_jobs(args[0])
        elif signal == "worker_shutdown" and self._consumption:
            self._consumption.finish()
        return super().emit_after(signal, *args, **kwargs)

    def _call_job_hooks(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Dramatiq's rules, but without its stock middleware or hooks that nobody overrides."""
        hooks = self._job_hooks.get(name)
        if hooks is None:
            hooks = self._job_hooks[name] = [
                getattr(middleware, name)
                for middleware in (self.middleware[::-1] if name.startswith("after") else self.middleware)
                if type(middleware) not in _STOCK_MIDDLEWARE
                and getattr(getattr(middleware, name), "__func__", None) is not getattr(Middleware, name)
            ]
        for hook in hooks:
            try:
                hook(self, *args, **kwargs)
            except Exception as error:
                if isinstance(error, MiddlewareError) and name.startswith("before"):
                    raise
                self.logger.critical("Unexpected failure in %r.", hook, exc_info=True)


def take_over_global_broker(links: Mapping[str, Link], settings: Settings, router: Router) -> RedisBroker:
    """Actors that are already declared move here, with the middleware that their options need."""
    earlier = dramatiq.broker.global_broker
    broker = RedisBroker(links, settings, router, list(earlier.middleware) if earlier else None)
    for actor in list(earlier.actors.values()) if earlier else ():
        actor.broker = broker
        broker.declare_actor(actor)
    return broker
