"""Short ways to put jobs into storage and to see what it holds."""

from eventstore._jobs.records import CALL, Body, Failure, Header
from eventstore._redis.connection import Connection
from eventstore._redis.lease import Lease
from tests.support.kit import RawJob, store_jobs
from tests.support.servers import keys_of_work

HOUR = 3_600_000
LARGE = b"L" * 2_000
FAILURE = Failure("ValueError", "no", "Traceback")


def link_to(server):
    return Connection.to_url(lambda: server.url, "eventstore")


def job(body=b"{}", queue="default", **options):
    return RawJob(Header(queue, "Worker", CALL), body if isinstance(body, Body) else Body(body), **options)


def add(link, *jobs):
    return store_jobs(link, jobs)


def open_lease(link, name="one"):
    lease = Lease(link, name)
    lease.open({})
    return lease


def take(lease, want=100, queues=("default",), **options):
    """By id, the ticket and body of each job fetched."""
    return {id: (ticket, body) for id, ticket, body in lease.fetch(queues, want, **options).jobs}


def read(link, command, key, *arguments):
    return link.command(command, link.key(key), *arguments)


def pairs(link, key):
    flat = read(link, "HGETALL", key)
    return {field.decode(): value for field, value in zip(flat[::2], flat[1::2], strict=True)}


def keys(link):
    return {key.removeprefix("eventstore:") for key in keys_of_work(link.command("KEYS", "*"))}
