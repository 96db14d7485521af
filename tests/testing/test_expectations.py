import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import ANY

import dramatiq
import pytest
from dirty_equals import IsInt, IsPartialDict, IsStr

from eventstore import (
    ConfigurationError,
    EventStore,
    InvalidArguments,
    InvalidEvent,
    PublishError,
    Subscriber,
)
from eventstore.testing import NATIVE_JSON, enqueue_job, not_enqueue_job, not_publish_event, publish_event
from tests.testing.shop import (
    Bill,
    Billed,
    Export,
    Placed,
    PlacedByPhone,
    Shipped,
    ShopEvent,
    handled,
    placed,
    shipped,
)


def failure(expectation, *events):
    with pytest.raises(AssertionError) as caught, expectation:
        for event in events:
            EventStore.publish(event)
    return str(caught.value)


def test_blocks_compose_and_nest_and_nothing_is_sent_or_run(app):
    with publish_event(Placed, times=2), not_publish_event(Billed):
        EventStore.publish(placed())
        with publish_event(Placed, times=1):
            app.publish(placed())
    assert handled == []
    with pytest.raises(PublishError, match="No Redis is configured"):
        EventStore.publish(placed())


def test_needs_no_application(no_app):
    with publish_event(Placed), enqueue_job(Export):
        EventStore.publish(placed())
        Export.perform_async(1)
    with pytest.raises(ConfigurationError, match="not configured"):
        EventStore.publish(placed())


def test_sees_threads_tasks_and_each_event_of_a_group(app):
    with publish_event(Placed, times=43), ThreadPoolExecutor(4) as pool:
        list(pool.map(EventStore.publish, [placed() for _ in range(40)]))
        asyncio.run(EventStore.apublish(placed()))
        asyncio.run(EventStore.apublish_group([placed(), placed()]))


def test_a_failure_says_what_was_wrong(app):
    assert (
        failure(publish_event(Placed))
        == "Nothing was published: expected Placed to be published at least once."
    )
    assert failure(publish_event(Placed), PlacedByPhone(data={})) == (
        "Wrong class: expected Placed to be published at least once, but got only PlacedByPhone (once)."
    )
    assert failure(publish_event(Placed, times=1), placed(), placed()).startswith(
        "Wrong count: expected Placed to be published once, but it was 2 times:\n  Placed("
    )
    assert "expected Placed not to be published, but it was once" in failure(
        not_publish_event(Placed), placed()
    )
    assert failure(publish_event(Placed).with_data({"order": 2, "gone": 1}), placed(extra=[1])) == (
        "Wrong data: expected Placed to be published at least once with the given data.\n"
        "Event 1 of 1 (- expected, + actual):\n"
        "  - data.order: 2\n  + data.order: 1\n  - data.gone: 1\n  + data.extra: [1]"
    )


def test_times_counts_the_events_that_match_the_data(app):
    with (
        publish_event(Placed, times=2).including({"order": 1}),
        not_publish_event(Placed).including({"order": 3}),
    ):
        EventStore.publish_group([placed(1), placed(2), placed(1)])
    message = failure(publish_event(Placed, times=2).including({"order": 1}), placed(1), placed(2))
    assert message.startswith("Wrong count")
    assert "+ data.order: 2" in message


def test_matchers_compose_and_including_reaches_into_nested_parts(app):
    now = datetime.now(UTC)
    event = placed(total=0.1 + 0.2, at=now, lines=[{"sku": "a", "count": 1}])
    whole = {"order": IsInt(), "total": pytest.approx(0.3), "at": now, "lines": ANY}
    with (
        publish_event(Placed).with_data(whole).with_data(IsPartialDict(order=1)),
        publish_event(Placed).including({"lines": [{"sku": IsStr()}]}),
    ):
        EventStore.publish(event)
        event.data.clear()
    for part in (
        {"lines": []},
        {"lines": [{}]},
        {"lines": [{"sku": "b"}]},
        {"absent": ANY},
        {"absent": None},
    ):
        assert failure(publish_event(Placed).including(part), event).startswith("Wrong data")


def test_a_model_is_compared_as_itself_or_as_json(app):
    event = shipped()
    for expectation in (
        publish_event(Shipped).with_data(event.data),
        publish_event(Shipped).with_data(
            {"order": 1, "day": "2024-05-01", "to": {"city": "Oslo", "zip": ANY}}
        ),
        publish_event(Shipped).including({"day": date(2024, 5, 1), "to": {"zip_code": "0150"}}),
        publish_event(Shipped).including({"to": event.data.to}),
    ):
        with expectation:
            EventStore.publish(event)
    other = event.data.model_copy(update={"order": 2})
    assert failure(publish_event(Shipped).with_data(other), event).endswith(
        "- data.order: 2\n  + data.order: 1"
    )
    assert "+ data.day" in failure(publish_event(Shipped).with_data({"order": 1}), event)


def test_errors_of_the_body_and_of_a_condition_are_not_masked(app):
    with pytest.raises(ZeroDivisionError), publish_event(Placed):
        raise ZeroDivisionError
    with pytest.raises(KeyError, match="order"), publish_event(Placed):
        EventStore.publish(Placed(data={}))


@pytest.mark.parametrize(
    "wrong", [ShopEvent, Bill, "Placed", placed(), None], ids=lambda each: type(each).__name__
)
def test_only_a_concrete_event_class_will_do(wrong):
    with pytest.raises(InvalidEvent, match="not_publish_event"):
        not_publish_event(wrong)


def test_other_misuse_is_refused():
    with pytest.raises(AssertionError, match="never entered"):
        assert publish_event(Placed)
    with pytest.raises(ValueError, match="times is -1"):
        publish_event(Placed, times=-1)
    with pytest.raises(ValueError, match="any payload"):
        publish_event(Placed).including({})
    with pytest.raises(InvalidArguments, match=r"Export\(order, params\)"):
        not_enqueue_job(Export).with_args(ordre=1)
    for wrong in (Subscriber, Placed):
        with pytest.raises(ConfigurationError, match="takes a worker class"):
            not_enqueue_job(wrong)


def test_jobs_match_by_the_call_that_they_make(app):
    @dramatiq.actor
    def ping(word):
        pass

    event = placed()
    with (
        enqueue_job(Export, times=2).with_args(1, params=NATIVE_JSON),
        enqueue_job(Export, times=1).with_args(2),
        enqueue_job(Bill).with_args(event),
        enqueue_job(ping).with_args(word="hi"),
    ):
        Export.perform_async(1, {"large": "x" * 200_000})
        Export.perform_in(60, order=1)
        Export.perform_async(order=2)
        EventStore.publish(event)
        ping.send("hi")
    wrong = r"(?s)Wrong arguments.*- order: 2\n  \+ order: 1"
    with pytest.raises(AssertionError, match=wrong), enqueue_job(Export).with_args(2):
        Export.perform_async(1)
    assert failure(not_enqueue_job(Bill), event).startswith("Wrong count")
    assert failure(enqueue_job(Export), event).startswith("Wrong class")


def test_native_json():
    assert [NATIVE_JSON, NATIVE_JSON] == [None, {"a": [1.5, True, "x"]}]
    for value in ((1,), {1: 2}, {"a": {1}}, float("nan"), Decimal(1), date(2024, 5, 1), b"", object()):
        assert value != NATIVE_JSON
