"""Jobs put straight into storage, and outcomes given to them by hand."""

from dataclasses import dataclass
from itertools import groupby

from eventstore._config.settings import Settings
from eventstore._jobs import outcomes
from eventstore._jobs.plans import Entry, NewJob, planned
from eventstore._jobs.records import Body, Failure, Header
from eventstore._redis.enqueue import enqueue


@dataclass
class RawJob:
    header: Header
    body: Body
    delay_ms: int = 0
    due_ms: int = 0
    failure: Failure | None = None
    id: str = ""


def entries_for(jobs, publication=None):
    """Neighbours with one body share an entry. It gives the jobs their ids."""
    entries = []
    for _, sharing in groupby(jobs, lambda job: id(job.body)):
        sharing = list(sharing)
        new = [NewJob(job.header, job.delay_ms, job.due_ms, job.failure) for job in sharing]
        entries.append(Entry(sharing[0].body, new, publication))
    for job, new in zip(jobs, planned(entries).jobs, strict=True):
        job.id = new.id = job.id or new.id
    return entries


def store_jobs(connection, jobs, **settings):
    """Returns the ids of the jobs that stand for them."""
    entries = entries_for(jobs)
    enqueue(connection, entries, Settings(**settings))
    return [job.id for entry in entries for job in entry.jobs]


def share(state, delay_ms=0, failure=None, body=None):
    outcome = {
        "retry": outcomes.Retry(delay_ms, failure) if failure else outcomes.Snooze(delay_ms),
        "dead": outcomes.Dead(failure or Failure()),
        "held": outcomes.Hold(failure.message if failure else ""),
        "keep": outcomes.Interrupt(),
    }[state]
    return outcomes.Share(outcome, body)


def nack(lease, id, shares, **options):
    return lease.nack(id, outcomes.Split(tuple(shares)), **options)


def hurry_held_jobs(monkeypatch):
    """On another broker, an unreadable job comes round again in milliseconds, not seconds."""
    monkeypatch.setattr("eventstore._dramatiq.external._HELD_RETRY_MS", 20)
