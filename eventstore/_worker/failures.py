"""What follows from a handler's error: a retry or the dead set, and who is told."""

from __future__ import annotations

import inspect
import logging
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from eventstore._broker.backoff import default_backoff_ms
from eventstore._config.settings import Settings
from eventstore._event.cloud_event import CloudEvent
from eventstore._storage.records import Body, Failure, Part, Ticket
from eventstore._support.concealing import concealed
from eventstore._support.durations import milliseconds
from eventstore._support.hiding import joined
from eventstore._worker.application_worker import ApplicationWorker
from eventstore._worker.job import Job
from eventstore.errors import PermanentError, RetryError

logger = logging.getLogger("eventstore.job")


def judge(
    cls: type[ApplicationWorker],
    worker: ApplicationWorker | None,
    job: Job,
    error: BaseException,
    body: Body | None,
) -> Part:
    """`worker` is None if its constructor is what failed."""
    fatal = cls.no_retry_on if isinstance(cls.no_retry_on, type) else tuple(cls.no_retry_on)
    failure = Failure.of(error, hidden=has_hidden_fields(job))
    if job.attempt > cls.retries or isinstance(error, (PermanentError, fatal)):
        return Part("dead", 0, failure, body, reported=True)
    return Part("retry", _delay_ms(worker, job, error), failure, body)


def _delay_ms(worker: ApplicationWorker | None, job: Job, error: BaseException) -> int:
    try:
        chosen = worker.retry_in(job.attempt, error) if worker else None
        if chosen is not None:
            return milliseconds(chosen, "The result of retry_in")
    except BaseException:
        log_hook_failure("retry_in", job)
    return default_backoff_ms(job.attempt)


def report(settings: Settings, error: BaseException, job: Job) -> Any:
    """Returns the hook's result, which is a coroutine if the hook is async."""
    if settings.on_error is None or isinstance(error, RetryError):
        return None
    try:
        if not has_hidden_fields(job):
            return settings.on_error(error, job)
        stand_in = concealed(error)
        result = _while_handling(stand_in, lambda: settings.on_error and settings.on_error(stand_in, job))
        return _await_while_handling(stand_in, result) if inspect.isawaitable(result) else result
    except BaseException:
        return log_hook_failure("on_error", job)


# A hook may take the error from `sys.exc_info()`, as `logger.exception` does.


def _while_handling(error: BaseException, hook: Callable[[], object]) -> object:
    frames = error.__traceback__
    try:
        raise error
    except BaseException:
        error.__traceback__, error.__context__ = frames, None
        return hook()


async def _await_while_handling(error: BaseException, hook: Awaitable[object]) -> None:
    frames = error.__traceback__
    try:
        raise error
    except BaseException:
        error.__traceback__, error.__context__ = frames, None
        await hook


def exhaust(worker: ApplicationWorker, error: BaseException) -> Any:
    """Returns the hook's result, which is a coroutine if the hook is async."""
    try:
        return worker.retries_exhausted(error)
    except BaseException:
        return log_hook_failure("retries_exhausted", worker.job)


def exhaust_anew(cls: type[ApplicationWorker], job: Job, error: BaseException) -> Any:
    """`exhaust`, for a job that no instance was running."""
    try:
        worker = cls()
        worker.job = job
        worker._begin()
    except BaseException:
        return log_hook_failure("retries_exhausted", job)
    return exhaust(worker, error)


async def await_hooks(hooks: Mapping[str, Awaitable[object]], job: Job) -> None:
    for name, hook in hooks.items():
        try:
            await hook
        except BaseException:
            log_hook_failure(name, job)


def hidden_in(ticket: Ticket, event: CloudEvent[Any] | None) -> str:
    """What the publisher's release hides, and what this one does."""
    return joined(ticket.hidden_fields, event._concrete_definition().hidden_fields if event else "")


def has_hidden_fields(job: Job) -> bool:
    event = job.args[0] if job.args and isinstance(job.args[0], CloudEvent) else None
    return bool(hidden_in(job._ticket, event))


def log_hook_failure(hook: str, job: Job) -> None:
    error = sys.exception()
    logger.error(
        "%s raised for %s job %s. The job is not affected.",
        hook,
        job.worker_name,
        job.id,
        exc_info=concealed(error) if error and has_hidden_fields(job) else error,
        extra={"worker": job.worker_name, "job_id": job.id},
    )
