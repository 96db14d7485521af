"""Workers relay. One process of an application does it at a time, so idle ones cost the database nothing."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection

import dramatiq

from eventstore._outbox.backend import Backend
from eventstore._outbox.courier import Courier
from eventstore._outbox.relay import Relay

logger = logging.getLogger("eventstore.outbox")

_FAREWELL_SECONDS = 0.5
_REST_AFTER_A_CRASH = 5.0


class WorkerRelay(dramatiq.Middleware):
    """Middleware, so that it runs under the `dramatiq` command too."""

    def __init__(self, courier: Courier, backend: Backend, workers: Callable[[], Collection[str]]) -> None:
        self._courier = courier
        self._backend = backend
        self._workers = workers
        self._running: list[tuple[Relay, threading.Thread]] = []

    def after_worker_boot(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        if tables := self._backend.tables():
            relay = Relay(self._courier, tables, self._workers(), in_worker=True)
            thread = threading.Thread(target=_keep_going, args=[relay], name="eventstore-relay", daemon=True)
            self._running.append((relay, thread))
            thread.start()

    def before_worker_shutdown(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        while self._running:
            relay, thread = self._running.pop()
            relay.stopping.set()
            thread.join(_FAREWELL_SECONDS)  # A pass that is cut off loses nothing.


def _keep_going(relay: Relay) -> None:
    """No supervisor restarts a thread."""
    logged: set[type[Exception]] = set()
    while not relay.stopping.is_set():
        try:
            relay.run()
        except Exception as error:
            if type(error) not in logged:
                logged.add(type(error))
                logger.exception("This process cannot relay the outbox. It keeps trying.")
            relay.stopping.wait(_REST_AFTER_A_CRASH)
