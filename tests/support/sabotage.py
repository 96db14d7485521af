"""Ways to break the broker on purpose, to show that the audit notices."""

import os

from eventstore._jobs.policies import keys, limits
from eventstore._redis.dead_set import DeadSet
from eventstore._redis.lease import Lease
from tests.support.kit import nack, share

VARIABLE = "CHAOS_SABOTAGE"


def _ack_failures():
    """A failed job is acked, and its retry is never written."""
    Lease.nack = lambda lease, job_id, outcome, **options: lease.fetch([], 0, done=[job_id])


def _forget_orphans():
    """The jobs of a process that died are deleted instead of returned."""
    release = Lease.release

    def forget(lease, why):
        held = [
            id.decode()
            for id in lease.connection.command("SMEMBERS", lease.connection.key(f"lease:{lease.id}"))
        ]
        for id in held:
            nack(lease, id, [share("dead")])
        DeadSet(lease.connection).act("delete", held)
        release(lease, why)

    Lease.release = forget


def _ignore_limits():
    """Redis is told that no worker has a concurrency limit."""
    limits.concurrency = lambda attribute, value: 0


def _ignore_order():
    """Jobs are queued without their ordering keys."""
    keys.digest = lambda worker, method, key: None


PATCHES = {
    "ack-failures": _ack_failures,
    "forget-orphans": _forget_orphans,
    "ignore-limits": _ignore_limits,
    "ignore-order": _ignore_order,
}
REDIS_OPTIONS = {"no-persistence": {"appendonly": "no"}}


def break_this_process():
    if patch := PATCHES.get(os.environ[VARIABLE]):
        patch()
