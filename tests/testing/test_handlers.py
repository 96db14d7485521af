import asyncio

import dramatiq
import pytest

from eventstore import (
    ApplicationWorker,
    ConfigurationError,
    EventStore,
    InvalidArguments,
    InvalidEvent,
    InvalidSubscriber,
    RetryError,
    Subscriber,
)
from eventstore.testing import (
    consume_event,
    idempotent_worker,
    ignores_event,
    publish_event,
    subscribes_to_event,
)
from tests.testing.shop import Bill, Billed, Export, Forgotten, Mail, Placed, Subscriptions, handled, placed


def test_subscribes_to_event_runs_twice_and_compares_copies_of_the_state(app):
    assert subscribes_to_event(Bill, placed(), state=lambda: set(handled)) is True
    assert handled == [("bill", 1), ("bill", 1)]
    with pytest.raises(AssertionError, match=r"(?s)Bill is not idempotent.*\+ state\[3\]: \('bill', 1\)"):
        subscribes_to_event(Bill, placed(), state=lambda: handled)


def test_subscribes_to_event_says_why_the_event_is_not_routed(app):
    with pytest.raises(AssertionError, match="condition is false"):
        subscribes_to_event(Bill, placed(0))
    with pytest.raises(AssertionError, match="Mail does not subscribe to Placed, only to Billed"):
        subscribes_to_event(Mail, placed())
    assert handled == []


def test_state_must_be_a_function_of_comparable_values(app):
    with pytest.raises(TypeError, match="must be a function"):
        subscribes_to_event(Bill, placed(), state=handled)
    with pytest.raises(TypeError, match="its own copy"):
        subscribes_to_event(Bill, placed(), state=object)


def test_ignores_event(app):
    assert ignores_event(Bill, placed(0)) is True
    assert ignores_event(Mail, placed()) is True
    with pytest.raises(AssertionError, match="does not ignore"):
        ignores_event(Bill, placed())
    with pytest.raises(AssertionError, match="no subscriptions at all"):
        ignores_event(Forgotten, placed())
    with pytest.raises(InvalidSubscriber, match="the class Export"):
        ignores_event(Export, placed())
    with pytest.raises(InvalidEvent, match="Expected an event"):
        ignores_event(Mail, Placed)
    with pytest.raises(KeyError):
        ignores_event(Bill, Placed(data={}))


def test_without_an_application_only_the_registry_checks_refuse(no_app):
    for helper in (ignores_event, subscribes_to_event):
        with pytest.raises(ConfigurationError, match="not configured"):
            helper(Bill, placed())
    assert consume_event(Bill, placed()) is True
    assert handled == [("bill", 1)]


def test_a_handler_gets_its_job_its_own_event_and_lineage(app, event_store):
    seen = []

    class Inspect(Subscriber):
        version = 3

        async def handle_event(self, event):
            seen.append((self.job.attempt, self.job_version, event.data.pop("order")))
            await EventStore.apublish(Billed(data={"order": 1}))

    event = Placed(data={"order": 1}, current_user=7)
    with publish_event(Billed, times=1):
        consume_event(Inspect, event)
    EventStore.publish(placed())
    effect, unrelated = event_store.published
    assert (seen, event.data) == ([(1, 3, 1)], {"order": 1})
    assert (effect.causation_id, effect.user_id, unrelated.causation_id) == (event.id, "7", None)
    assert [job.worker for job in event_store.jobs] == [Mail, Bill]


@pytest.mark.parametrize(("fault", "error"), [("bug", ValueError), ("retry", RetryError)])
def test_a_handlers_error_keeps_its_traceback(app, fault, error):
    with pytest.raises(error, match="no card") as caught:
        consume_event(Bill, placed(fault=fault))
    assert caught.traceback[-1].name == "handle_event"
    assert caught.traceback[-1].locals["fault"] == fault


def test_helpers_work_inside_an_async_test(app):
    class Bridge(ApplicationWorker):
        def perform(self):
            handled.append(asyncio.run(asyncio.sleep(0, "bridged")))

    async def count():
        return len(handled)

    async def test():
        subscribes_to_event(Mail, Billed(data={"order": 1}))
        with pytest.raises(AssertionError, match="not idempotent"):
            idempotent_worker(Bridge, state=count)
        await asyncio.sleep(0.001)

    asyncio.run(test())
    assert handled == [("mail", 1), ("mail", 1), "bridged", "bridged"]


def test_idempotent_worker(app):
    class Claim(ApplicationWorker):
        def perform(self, names):
            if names.pop() in handled:
                raise LookupError("taken")
            handled.append("a")

    assert idempotent_worker(Export, 1, params={}, state=lambda: set(handled)) is True
    with pytest.raises(LookupError, match=r"(?s)taken.*on the second run"):
        idempotent_worker(Claim, ["a"])
    with pytest.raises(InvalidArguments, match="sorted list"):
        idempotent_worker(Export, {1})


def test_a_job_that_middleware_fails_does_not_pass(no_app):
    class Refuse(dramatiq.Middleware):
        def before_process_message(self, broker, message):
            message.fail()

    EventStore.configure([Subscriptions], middleware=[Refuse()])
    with pytest.raises(AssertionError, match="A middleware failed this job"):
        consume_event(Bill, placed())
