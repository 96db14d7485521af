"""Putting jobs into Redis, and reading them back, without an application."""

from eventstore._jobs.records import CALL, Body, Failure, Header
from eventstore._redis.lease import Lease
from tests.support.kit import RawJob, store_jobs

ARGUMENTS = b'{"args":[7],"kwargs":{}}'


def put(link, count=1, *, worker="shop.Export", queue="default", kind=CALL, body=ARGUMENTS, **options):
    packed = Body.pack(body, "A job")
    jobs = [RawJob(Header(queue, worker, kind), packed, **options) for _ in range(count)]
    return store_jobs(link, jobs)


def bury(link, count=1, *, error=("ValueError", "no"), **options):
    """Jobs of one call die in the same millisecond, however many they are."""
    return put(link, count, failure=Failure(*error), **options)


def listen(link, *queues, id="process"):
    lease = Lease(link, id)
    lease.open({"host": "web-1", "pid": 41, "threads": 8, "queues": queues})
    return lease


def take_all(link, *queues):
    lease, jobs = listen(link, *queues), []
    while batch := lease.fetch(queues, 500).jobs:
        jobs += batch
    return jobs
