"""Runs the hooks of jobs that died outside a handler: cut off too often, held too long, or refused."""

import inspect
import logging
import threading
from contextlib import suppress
from contextvars import Context
from functools import partial

import dramatiq

from eventstore import _current
from eventstore._broker.actor import JobActor
from eventstore._broker.delivery import Delivery, Unreadable
from eventstore._broker.event_loop import run_coroutine
from eventstore._broker.redis_broker import RedisBroker
from eventstore._policies.asking import ask
from eventstore._storage.dead_set import DeadSet
from eventstore._storage.link import Link
from eventstore._storage.reading import StoredJob
from eventstore._storage.records import GARBAGE, Failure, Ticket
from eventstore._support.lineage import current_lineage
from eventstore._worker import failures
from eventstore._worker.application_worker import known_workers
from eventstore._worker.job import Job
from eventstore.errors import EventStoreError

logger = logging.getLogger("eventstore.worker")

_LOOK_EVERY = 1.0


class DeathReports(dramatiq.Middleware):
    """Middleware, so that it runs under the `dramatiq` command too."""

    def after_worker_boot(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        assert isinstance(broker, RedisBroker)
        self._stopping = threading.Event()
        for link in broker._links.values():
            arguments = (broker, link, self._stopping)
            threading.Thread(
                target=_keep_reporting, args=arguments, name="eventstore-deaths", daemon=True
            ).start()

    def before_worker_shutdown(self, broker: dramatiq.Broker, worker: dramatiq.Worker) -> None:
        self._stopping.set()


def _keep_reporting(broker: RedisBroker, link: Link, stopping: threading.Event) -> None:
    while not stopping.wait(_LOOK_EVERY):
        try:
            report_deaths(broker, link)
        except EventStoreError:
            pass  # The intake reports it.
        except Exception:
            logger.exception("Reporting dead jobs failed, and will be tried again.")


def report_deaths(broker: RedisBroker, link: Link) -> None:
    for (id, ticket, body), failure in DeadSet(link).unreported():
        ticket = ticket or Ticket("default", "(unreadable)", GARBAGE)
        if not isinstance(broker.actors.get(ticket.worker), JobActor | None):
            continue  # A plain actor has Dramatiq's own hooks.
        delivery = _opened((id, ticket, body))
        for index in range(delivery.size if delivery else 1):
            job = Job(id, ticket, (), {})
            Context().run(ask, partial(_run_hooks, job, failure, delivery, index))


def _opened(job: StoredJob) -> Delivery | None:
    id, ticket, body = job
    with suppress(Exception):  # That may be what it died of.
        return Delivery(id, ticket, body) if ticket else None
    return None


def _run_hooks(job: Job, failure: Failure, delivery: Delivery | None, index: int) -> None:
    error = type(failure.type, (EventStoreError,), {"__module__": "eventstore"})(failure.message)
    cls, results = known_workers.find(job.worker_name), {}
    if cls and delivery and not cls.retired:
        # `retries_exhausted` is the worker's own code, which may count on having its arguments.
        with suppress(Unreadable):
            (job.args, lineage), job.kwargs = cls._read(delivery, index), delivery.kwargs
            current_lineage.set(lineage)
            results["retries_exhausted"] = failures.exhaust_anew(cls, job, error)
    if not job._ticket.unjudged:  # Whoever asked its condition has reported the real error.
        results["on_error"] = failures.report(_current.store()._settings, error, job)
    if hooks := {name: result for name, result in results.items() if inspect.isawaitable(result)}:
        run_coroutine(failures.await_hooks(hooks, job))
