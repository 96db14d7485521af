"""Writing new jobs: one atomic call, or for a large group one per chunk."""

import logging
from collections.abc import Iterator, Sequence

from eventstore._config.settings import NoServer, Settings
from eventstore._storage.enqueue_calls import for_enqueue, for_enqueue_ready
from eventstore._storage.link import REPLICA_WAIT_MS, Link, RedisTrouble, with_second_try
from eventstore._storage.records import NewJob
from eventstore.errors import PublishError

logger = logging.getLogger("eventstore.job")

# A chunk keeps Redis busy for a few milliseconds.
_CHUNK_JOBS = 400
_CHUNK_BYTES = 2_000_000
_LONG_WAIT = 0.5
_DEFAULTS = Settings()


class NoServerToPublishTo(PublishError, NoServer):
    """Both a failure to publish and a gap in the configuration."""


def enqueue(
    link: Link, jobs: Sequence[NewJob], *, settings: Settings = _DEFAULTS, asked_at: float | None = None
) -> None:
    """A job that turns out to be a duplicate is given the id of the job that stands for it.

    `asked_at` is for a call that has waited for a thread. If Redis has failed meanwhile, it gives up at
    once, or each such call would wait out a timeout in turn.
    """
    failed_at, cause = link.last_failure
    if asked_at is not None and failed_at > asked_at + _LONG_WAIT:
        raise _publish_error(RedisTrouble(cause), 0, jobs)
    queued = 0
    for chunk in (jobs,) if jobs and jobs[0].body is jobs[-1].body else chunks(jobs):
        try:
            with_second_try(_write, link, chunk, settings)
        except NoServer as error:
            raise NoServerToPublishTo(str(error), missed=_workers(jobs)) from None
        except RedisTrouble as trouble:
            raise _publish_error(trouble, queued, jobs) from None
        queued += len(chunk)


def chunks(jobs: Sequence[NewJob]) -> Iterator[Sequence[NewJob]]:
    """Cuts only where the body changes, so the subscribers of one event stay in one call.

    Nor does it cut an outbox row, which has one receipt.
    """
    start, size, body = 0, 0, None
    for index, job in enumerate(jobs):
        if job.body is not body:
            body = job.body
            may_cut = index > start and not (job.receipt and job.receipt == jobs[index - 1].receipt)
            if may_cut and (index - start >= _CHUNK_JOBS or size + len(body.stored) > _CHUNK_BYTES):
                yield jobs[start:index]
                start, size = index, 0
            size += len(body.stored)
    yield jobs[start:]


def _write(link: Link, jobs: Sequence[NewJob], settings: Settings) -> None:
    replicas = settings.wait_for_replicas
    ready = jobs and not replicas and for_enqueue_ready(jobs, settings)
    if ready and link.run_then("enqueue_ready", ready, (), repeatable=False, assurance="durable")[0]:
        return
    wait = [(b"WAIT", replicas, REPLICA_WAIT_MS)] if replicas else []
    replies = link.run_then(
        "enqueue", for_enqueue(jobs, settings), wait, repeatable=False, assurance="durable"
    )
    if replies[0]:
        _note_duplicates(jobs, {id.decode(): original.decode() for id, original in replies[0]})
    if replicas and replies[1] < replicas:
        raise RedisTrouble(
            f"Redis took the write, but only {replies[1]} of {replicas} replicas confirmed it in time, "
            "so a failover could lose it.",
            maybe_applied=True,
        )


def _note_duplicates(jobs: Sequence[NewJob], originals: dict[str, str]) -> None:
    for job in jobs:
        if job.id in originals:
            worker, job.id = job.ticket.worker, originals[job.id]
            fields = {"job_status": "deduplicated", "worker": worker, "job_id": job.id}
            logger.info(
                "%s job %s stands for a duplicate: job_status=deduplicated", worker, job.id, extra=fields
            )


def _workers(jobs: Sequence[NewJob]) -> list[str]:
    return list(dict.fromkeys(job.ticket.worker for job in jobs if job.ticket.worker))


def _publish_error(trouble: RedisTrouble, queued: int, jobs: Sequence[NewJob]) -> PublishError:
    if trouble.maybe_applied:
        outcome = (
            "The outcome is unknown: it may have been queued, and sending it again may deliver it twice."
        )
    else:
        outcome = "Nothing more was queued." if queued else "Nothing was queued."
    progress = f" The first {queued} of {len(jobs)} jobs were queued." if queued else ""
    return PublishError(
        f"{trouble}{progress} {outcome}",
        outcome_unknown=trouble.maybe_applied,
        missed=_workers(jobs[queued:]),
    )
