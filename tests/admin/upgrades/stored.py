"""Jobs as another release would have written them, and what Redis then holds."""

import json

from tests.support.internals import read_jobs
from tests.support.kit import CALL, EVENTS, Body, Header, RawJob, store_jobs


def call(worker, *args, queue="default", ticket=None, **options):
    body = Body.pack(json.dumps({"args": args, "kwargs": {}}).encode(), "A job")
    return RawJob(Header(queue, worker, CALL, **ticket or {}), body, **options)


def envelope(n, type="shop.paid", version=1, **data):
    attributes = {"specversion": "1.0", "id": str(n), "source": "shop", "type": type}
    schema = f"https://example.com/schemas/{type.replace('.', '/')}/v{version}.0"
    return json.dumps({**attributes, "dataschema": schema, "data": {"n": n, **data}})


def events(worker, *envelopes, ticket=None, **options):
    body = Body("\n".join(envelopes).encode())
    return RawJob(Header("default", worker, EVENTS, **ticket or {}), body, **options)


def store(link, *jobs):
    return store_jobs(link, jobs)


def stored(link):
    """By id, each job's state, ticket and body."""
    return {id: (state, ticket, body) for state, (id, ticket, body) in read_jobs(link)}


def states(link):
    return sorted(state for state, _, _ in stored(link).values())
