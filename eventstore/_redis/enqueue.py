"""Writing new jobs: one atomic call, or for a large group one per chunk."""

import logging
from collections.abc import Sequence

from eventstore._config.settings import NoServer, Settings
from eventstore._jobs.plans import Entry, NewJob, Plan, chunks
from eventstore._redis.connection import REPLICA_WAIT_MS, Connection, RedisTrouble, with_second_try
from eventstore._redis.enqueue_calls import for_enqueue, for_enqueue_ready
from eventstore.errors import PublishError

logger = logging.getLogger("eventstore.job")

_LONG_WAIT = 0.5
_DEFAULTS = Settings()


class NoServerToPublishTo(PublishError, NoServer):
    """Both a failure to publish and a gap in the configuration."""


def enqueue(
    connection: Connection,
    entries: Sequence[Entry],
    settings: Settings = _DEFAULTS,
    asked_at: float | None = None,
) -> None:
    """As `Engine.store`, on one server."""
    failed_at, cause = connection.last_failure
    if asked_at is not None and failed_at > asked_at + _LONG_WAIT:
        raise _publish_error(RedisTrouble(cause), 0, entries)
    stored = 0
    for chunk in (entries,) if len(entries) == 1 else chunks(entries):
        try:
            with_second_try(_write, connection, chunk, settings)
        except NoServer as error:
            raise NoServerToPublishTo(str(error), missed=_workers(entries)) from None
        except RedisTrouble as trouble:
            raise _publish_error(trouble, stored, entries) from None
        stored += len(chunk)


def _write(connection: Connection, entries: Sequence[Entry], settings: Settings) -> None:
    replicas = settings.wait_for_replicas
    ready = len(entries) == 1 and not replicas and for_enqueue_ready(entries[0], settings)
    if ready and connection.run_then("enqueue_ready", ready, (), repeatable=False, assurance="durable")[0]:
        return
    wait = [(b"WAIT", replicas, REPLICA_WAIT_MS)] if replicas else []
    replies = connection.run_then(
        "enqueue", for_enqueue(entries, settings), wait, repeatable=False, assurance="durable"
    )
    if replies[0]:
        _note_duplicates(Plan(entries).jobs, {id.decode(): original.decode() for id, original in replies[0]})
    if replicas and replies[1] < replicas:
        raise RedisTrouble(
            f"Redis took the write, but only {replies[1]} of {replicas} replicas confirmed it in time, "
            "so a failover could lose it.",
            maybe_applied=True,
        )


def _note_duplicates(jobs: Sequence[NewJob], originals: dict[str, str]) -> None:
    for job in jobs:
        if job.id in originals:
            worker, job.id = job.header.worker, originals[job.id]
            fields = {"job_status": "deduplicated", "worker": worker, "job_id": job.id}
            logger.info(
                "%s job %s stands for a duplicate: job_status=deduplicated", worker, job.id, extra=fields
            )


def _workers(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(job.header.worker for job in Plan(entries).jobs))


def _publish_error(trouble: RedisTrouble, stored: int, entries: Sequence[Entry]) -> PublishError:
    queued, total = len(Plan(entries[:stored]).jobs), len(Plan(entries).jobs)
    if trouble.maybe_applied:
        outcome = (
            "The outcome is unknown: it may have been queued, and sending it again may deliver it twice."
        )
    else:
        outcome = "Nothing more was queued." if queued else "Nothing was queued."
    progress = f" The first {queued} of {total} jobs were queued." if queued else ""
    return PublishError(
        f"{trouble}{progress} {outcome}",
        outcome_unknown=trouble.maybe_applied,
        missed=_workers(entries[stored:]),
    )
