"""Every stored job on every shard, read in bounded calls and memory."""

from collections.abc import Iterator
from typing import NamedTuple

from eventstore._admin.servers import servers
from eventstore._jobs.records import StoredJob
from eventstore._redis.backlog import read_jobs


class BacklogJob(NamedTuple):
    shard: str
    state: str  # As `status` counts it.
    job: StoredJob


def backlog() -> Iterator[BacklogJob]:
    """Changes nothing, and raises if a shard does not answer.

    A job that is stored throughout comes at least once, and twice only if Redis resizes its table meanwhile.
    """
    for shard, connection in servers().items():
        for state, job in read_jobs(connection):
            yield BacklogJob(shard, state, job)
