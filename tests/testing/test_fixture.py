import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import dramatiq
import pytest
from dramatiq.brokers.stub import StubBroker
from dramatiq.middleware import AsyncIO

from eventstore import ApplicationWorker, EventStore
from eventstore.testing import IsolatedStore, publish_event
from tests.testing.shop import Bill, Billed, Export, Placed, Subscriptions, Survey, handled, placed, shipped


def test_drain_runs_jobs_and_what_they_publish(app, event_store):
    event = placed()
    with publish_event(Placed):
        app.publish(event)
    job_id = Export.perform_async(2, params={"a": 1})
    first, second = event_store.jobs
    assert (first.worker, first.events, first.queue, first.attempt) == (Bill, (event,), "default", 1)
    assert (second.id, second.args, second.kwargs, second.delay) == (
        job_id,
        (2,),
        {"params": {"a": 1}},
        timedelta(),
    )
    assert handled == []

    event_store.drain()
    assert handled == [("bill", 1), ("export", 2), ("mail", 1)]
    assert [type(each) for each in event_store.published] == [Placed, Billed]
    assert event_store.jobs == event_store.dead == []


def test_only_advance_moves_the_clock(app, event_store, monkeypatch):
    EventStore.publish(shipped())
    Export.perform_at(datetime.now(UTC) + timedelta(hours=1), 1)
    an_age_later = time.time() + 10**6
    monkeypatch.setattr(time, "time", lambda: an_age_later)
    event_store.advance(59.999)
    event_store.drain()
    assert handled == []
    assert (event_store.jobs[0].worker, event_store.jobs[0].delay) == (Survey, timedelta(milliseconds=1))
    event_store.advance(0.001)
    event_store.drain()
    assert handled == [("survey", 1)]
    event_store.advance(timedelta(minutes=59))
    event_store.drain()
    assert handled == [("survey", 1), ("export", 1)]


def test_an_error_is_recorded_then_raised_and_other_jobs_wait(app, event_store):
    EventStore.publish(placed(fault="bug"))
    Export.perform_async(1)
    with pytest.raises(ValueError, match="no card") as caught:
        event_store.drain()
    assert caught.traceback[-1].name == "handle_event"
    waiting, retry = event_store.jobs
    assert (waiting.worker, waiting.error) == (Export, None)
    assert (retry.attempt, retry.delay.seconds, retry.error) == (2, 30, "ValueError: no card")

    event_store.advance(30)
    event_store.drain(raise_errors=False)
    assert (handled, event_store.jobs) == ([("export", 1)], [])
    assert [(job.worker, job.attempt, job.error) for job in event_store.dead] == [
        (Bill, 2, "ValueError: no card")
    ]


def test_a_retry_error_is_quiet_but_hides_no_other_error_of_its_group(app, event_store):
    EventStore.publish_group([placed(1, fault="retry"), placed(2)])
    event_store.drain()
    assert [[event.data["order"] for event in job.events] for job in event_store.jobs] == [[1]]
    EventStore.publish_group([placed(fault="retry"), placed(fault="bug")])
    with pytest.raises(AssertionError, match="ValueError: no card"):
        event_store.drain()


def test_control_c_is_never_swallowed(app, event_store):
    EventStore.publish(placed(fault="interrupt"))
    with pytest.raises(KeyboardInterrupt):
        event_store.drain(raise_errors=False)


def test_an_endless_chain_is_stopped_but_a_backlog_is_not(app, event_store):
    class Loop(ApplicationWorker):
        def perform(self):
            Loop.perform_async()

    Export.bulk_perform_async([(order,) for order in range(20)])
    event_store.drain(max_jobs=0)
    assert handled == [("export", order) for order in range(20)]
    Loop.perform_async()
    with pytest.raises(AssertionError, match=r"without end.*Loop \(6 jobs\)"):
        event_store.drain(max_jobs=5)
    assert [job.worker for job in event_store.jobs] == [Loop]


def test_a_seed_delivers_twice_and_out_of_order_reproducibly(app):
    def order_with(seed):
        handled.clear()
        with IsolatedStore() as store:
            for order in (1, 2, 3):
                EventStore.publish(placed(order))
            store.drain(seed=seed)
            assert store.jobs == []
        return handled[:]

    runs = order_with(0)
    assert runs == order_with(0) != order_with(1)
    # Each bill publishes twice. The first event is delivered twice, and the repeat's once.
    assert Counter(runs) == {
        (name, n): count for n in (1, 2, 3) for name, count in (("bill", 2), ("mail", 3))
    }
    assert (bills := [order for name, order in runs if name == "bill"]) != sorted(bills)


def test_an_error_under_a_seed_names_it_and_spends_one_attempt(app, event_store):
    EventStore.publish(placed(fault="bug"))
    with pytest.raises(ValueError, match=r"drain\(seed=4\)"):
        event_store.drain(seed=4)
    assert [job.attempt for job in event_store.jobs] == [2]


@pytest.mark.parametrize("foreign", [False, True], ids=["our broker", "broker="])
@pytest.mark.parametrize("configured_first", [False, True])
def test_isolates_any_application_with_its_actors_and_middleware(no_app, request, foreign, configured_first):
    class Count(dramatiq.Middleware):
        jobs = 0

        def before_process_message(self, broker, message):
            self.jobs += 1

    stub, count = StubBroker(), Count()
    if not configured_first:
        request.getfixturevalue("event_store")
    store = EventStore.configure(
        [Subscriptions], broker=stub if foreign else None, middleware=[count, AsyncIO()]
    )
    event_store = request.getfixturevalue("event_store")

    @dramatiq.actor(max_backoff=1000)
    async def flaky(word):
        handled.append(word)
        if handled.count(word) == 1:
            raise dramatiq.Retry

    store.publish(placed())
    flaky.send("hi")
    assert [job.worker for job in event_store.jobs] == [Bill, flaky]
    event_store.drain()
    event_store.advance(2)
    event_store.drain()
    assert (handled, count.jobs) == ([("bill", 1), "hi", ("mail", 1), "hi"], 4)
    assert all(queue.empty() for queue in stub.queues.values())


def test_another_broker_is_given_back(no_app):
    stub = StubBroker()
    EventStore.configure([Subscriptions], broker=stub)
    with IsolatedStore() as store:
        Export.perform_async(1)
    Export.perform_async(2)
    assert stub.queues["default"].qsize() == 1
    with pytest.raises(RuntimeError, match="only while entered"):
        store.drain()


def test_works_with_no_application(no_app, event_store):
    Export.perform_async(1)
    EventStore.publish(placed())
    event_store.drain()
    assert (handled, len(event_store.published)) == ([("export", 1)], 1)
