"""Nothing passes from one job, or one event of a group, to the next."""

from contextvars import ContextVar

import pytest

from eventstore import ApplicationWorker
from eventstore.testing import IsolatedStore, idempotent_worker
from tests.support.apps import app

TENANTS = """
    import contextvars, dramatiq
    from dramatiq.brokers.redis import RedisBroker

    tenant = contextvars.ContextVar("tenant", default=None)
    request = contextvars.ContextVar("request", default=None)

    def visit(name, worker=None):
        record(step="job", found=[tenant.get(), getattr(worker, "tenant", None)], request=request.get())
        tenant.set(name)
        request.set("overwritten")
        if worker:
            worker.tenant = name
        if name == "fails":
            raise PermanentError

    class Requests(dramatiq.Middleware):
        def before_process_message(self, broker, message):
            record(step="middleware", found=[tenant.get(), request.get()])
            request.set("from middleware")

        def after_ack(self, broker, message):
            tenant.set("set last of all")

    class Plain(Subscriber):
        def handle_event(self, event):
            visit(event.data["name"], self)

    class Async(Subscriber):
        async def handle_event(self, event):
            visit(event.data["name"], self)

    class Limited(Plain):
        time_limit = 600

    class Decorated(Async):
        def handle_event(self, event):
            return super().handle_event(event)

    def on_error(error, job):
        record(step="on_error", tenant=tenant.get())
        tenant.set("set by a hook")

    broker = RedisBroker(url=os.environ["EVENTSTORE_URL"]) if os.environ["BROKER"] == "stock" else None
    groups = subscribing(Plain, Async, Limited, Decorated)
    store = EventStore.configure(groups, broker=broker, middleware=[Requests()], on_error=on_error)

    @dramatiq.actor(broker=store.broker)
    def actor(name):
        visit(name)
"""


@pytest.mark.parametrize(
    ("broker", "command"),
    [("ours", "eventstore worker"), ("stock", "eventstore worker"), ("ours", "dramatiq app --processes 1")],
)
def test_every_job_and_every_event_of_a_group_starts_from_clean_context(project, broker, command):
    project.env["BROKER"] = broker
    project.write(app(TENANTS))
    project.python("""
        for name in "ab":
            actor.send(name)
            ping(name=name)
        EventStore.publish_group([Ping(data={"name": name}) for name in ("c", "fails", "d")])
    """)
    project.start(*command.split(), "--threads", 1)
    jobs = project.wait_for_records(2 + 4 * 5, step="job")
    assert [row["found"] for row in project.records() if any(row.get("found", ()))] == []
    assert {row["request"] for row in jobs} == {"from middleware"}
    assert {row["tenant"] for row in project.records(step="on_error")} <= {"fails", None}
    assert project.records(step="on_error", tenant="fails")


def test_under_the_test_helpers_a_job_does_not_see_the_context_of_the_test(unconfigured):
    tenant, seen = ContextVar("tenant", default=None), []

    class Plain(ApplicationWorker):
        def perform(self):
            seen.append(tenant.get())
            tenant.set("job")

    class Async(Plain):
        async def perform(self):
            super().perform()

    tenant.set("test")
    with IsolatedStore() as store:
        for worker in (Plain, Async):
            worker.perform_async()
            store.drain()
            idempotent_worker(worker)
    assert (seen, tenant.get()) == ([None] * 6, "test")
