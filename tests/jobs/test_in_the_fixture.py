"""What each policy means, on the `event_store` fixture, which runs the broker's own scripts."""

from datetime import timedelta

import pytest

import eventstore
from eventstore import (
    ApplicationWorker,
    BaseSubscriptions,
    CloudEvent,
    ConfigurationError,
    CronjobWorker,
    EventStore,
    InvalidArguments,
    LimitedCapacityWorker,
    MissingOrganization,
    PermanentError,
    RetryError,
    Subscriber,
)


class Changed(CloudEvent):
    event_category = "policies"
    event_type = "changed"
    data_schema = {"type": "object"}


@pytest.fixture
def seen(unconfigured, event_store):
    unconfigured.keep()
    return []


def subscribe(seen, handle=lambda worker, event: None, *, options=None, configure=None, **attributes):
    def handle_event(self, event):
        handle(self, event)
        seen.append(event.data["n"])

    worker = type("Reactor", (Subscriber,), {"handle_event": handle_event, **attributes})

    class Subscriptions(BaseSubscriptions):
        def register(self):
            self.store.subscribe(worker, to=Changed, **(options or {}))

    EventStore.configure([Subscriptions], **(configure or {}))
    return worker


def publish(*numbers, **options):
    for n in numbers:
        EventStore.publish(Changed(data={"n": n}, **options))


def publish_group(*numbers):
    EventStore.publish_group([Changed(data={"n": n}) for n in numbers])


def by_parity(self, event):
    return event.data["n"] % 2


@pytest.mark.parametrize("send", [publish, publish_group])
def test_a_retrying_job_blocks_only_its_own_key(seen, event_store, send):
    def fail_once(worker, event):
        if event.data["n"] == 2 and worker.job.attempt == 1:
            raise RetryError

    subscribe(seen, fail_once, ordering_key=by_parity)
    send(*range(7))
    event_store.drain()
    assert sorted(seen) == [0, 1, 3, 5]
    event_store.advance(60)
    event_store.drain()
    assert seen[4:] == [2, 4, 6]


def test_events_behind_a_failing_one_in_a_group_spend_none_of_their_retries(seen, event_store):
    def fail_once(worker, event):
        if worker.job.attempt == 1:
            raise RetryError

    subscribe(seen, fail_once, ordering_key=lambda self, event: "one", retries=1)
    publish_group(1, 2, 3)
    for _ in range(4):
        event_store.drain()
        event_store.advance(60)
    assert (seen, event_store.dead) == ([1, 2, 3], [])


@pytest.mark.parametrize("send", [publish, publish_group])
def test_a_dead_job_releases_its_key(seen, event_store, send):
    def die(worker, event):
        if event.data["n"] == 2:
            raise PermanentError

    subscribe(seen, die, ordering_key=by_parity, options={"group_size": 3})
    send(0, 2, 4, 6)
    event_store.drain(raise_errors=False)
    assert seen == [0, 4, 6]
    assert [[event.data["n"] for event in job.events] for job in event_store.dead] == [[2]]


def test_a_delayed_job_blocks_its_key_and_keeps_its_own_delay_behind_another(seen, event_store):
    worker = subscribe(seen, ordering_key=lambda self, event: 7 if event.data["n"] % 2 else "7")
    worker.perform_in(10, Changed(data={"n": 1}))
    publish(2)
    worker.perform_in(30, Changed(data={"n": 3}))
    for wait, expected in [(0, []), (10, [1, 2]), (20, [1, 2, 3])]:
        event_store.advance(wait)
        event_store.drain()
        assert seen == expected


def test_a_seeded_drain_keeps_the_order_of_a_key(seen, event_store):
    subscribe(seen, ordering_key=lambda self, event: "one")
    publish(*range(5))
    event_store.drain(seed=1)
    assert seen == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


def test_delay_and_deduplicate_collapse_a_burst(seen, event_store):
    subscribe(seen, deduplicate="until_executing", options={"delay": timedelta(hours=1)})
    publish(1, 1, 2)
    event_store.advance(timedelta(minutes=59))
    publish_group(1, 2, 3, 3)
    publish(1, subject="another")
    publish(1, organization=9)
    event_store.advance(timedelta(hours=1))
    event_store.drain()
    assert seen == [1, 2, 3, 1, 1]


@pytest.mark.parametrize(
    ("attributes", "runs"),
    [
        ({"deduplicate": "until_executing"}, 2),
        ({"deduplicate": "until_executed"}, 2),
        ({"deduplicate": "until_executed", "rerun_if_deduplicated": True}, 2),
    ],
)
def test_duplicates_that_a_running_job_publishes_run_once(seen, event_store, attributes, runs):
    subscribe(seen, lambda worker, event: seen or publish(1, 1, 1), **attributes)
    publish(1, 1)
    event_store.drain()
    assert len(seen) == runs
    publish(1)
    event_store.drain()
    assert len(seen) == runs + 1


def test_a_lock_lapses_after_its_lifetime_and_a_duplicate_gets_the_original_id(seen, event_store):
    class Export(ApplicationWorker):
        idempotent, deduplicate, deduplicate_for = True, "until_executed", 60

        def perform(self, project_id, params=None):
            pass

    EventStore.configure([])
    first = Export.perform_async(1, {"a": 1, "b": 2})
    event_store.advance(59)
    assert Export.perform_async(params={"b": 2, "a": 1}, project_id=1) == first
    event_store.advance(2)
    assert Export.perform_async(1, {"a": 1, "b": 2}) != first
    assert len(event_store.jobs) == 2


def test_a_key_with_no_json_form_fails_in_the_caller(seen):
    subscribe(seen, ordering_key=lambda self, event: object())
    with pytest.raises(InvalidArguments, match=r"Reactor.ordering_key: its result is of type object"):
        publish(1)


def test_a_rate_is_a_sliding_window_of_events(seen, event_store):
    subscribe(seen, rate_limit=(3, timedelta(minutes=1)))
    publish(0)
    event_store.drain()
    event_store.advance(50)
    publish_group(*range(1, 8))
    for wait, count in [(0, 3), (9, 3), (1, 4), (50, 6), (600, 8)]:
        event_store.advance(wait)
        event_store.drain()
        assert seen == list(range(count))


def test_a_signal_defers_until_it_clears(seen, event_store):
    reasons = ["vacuum is running"]
    subscribe(seen, defer_on=[lambda: None, lambda: reasons[0]], retries=0)
    publish(1, 2)
    event_store.drain()
    assert (seen, len(event_store.jobs)) == ([], 2)
    reasons[0] = None
    event_store.advance(5)
    event_store.drain()
    assert seen == [1, 2]


def test_cron_fires_as_the_clock_advances(seen, event_store):
    class Nightly(CronjobWorker):
        cron = "0 3 * * *"

        def perform(self):
            seen.append("tick")

    EventStore.configure([])
    event_store.drain()
    assert seen == []
    for _ in range(2):
        event_store.advance(timedelta(days=1))
        event_store.drain()
    assert seen == ["tick", "tick"]


@pytest.mark.parametrize("capacity", [2, lambda: 2, lambda self: 2, property(lambda self: 2)])
def test_limited_capacity_queues_what_it_needs_and_finishes_the_work(seen, event_store, capacity):
    todo = {"a": list(range(5))}

    class Drainer(LimitedCapacityWorker):
        max_running_jobs = capacity

        def remaining_work_count(self, shelf):
            return len(todo[shelf])

        async def perform_work(self, shelf):
            seen.append(todo[shelf].pop(0))

    EventStore.configure([])
    Drainer.perform_with_capacity("a")
    Drainer.perform_with_capacity("a")
    assert len(event_store.jobs) == 2
    event_store.drain()
    assert (seen, event_store.jobs) == ([0, 1, 2, 3, 4], [])


def test_a_correlation_id_is_one_line():
    with pytest.raises(InvalidArguments, match="correlation_id must be an id"):
        eventstore.context(correlation_id="a\nb").__enter__()


def test_require_organization_refuses_work_without_one(seen, event_store):
    class Export(ApplicationWorker):
        def perform(self):
            pass

    class Sweep(CronjobWorker):
        cron, idempotent, cross_organization = "@daily", True, True

        def perform(self):
            with eventstore.context(organization=1):
                Export.perform_async()

    worker = subscribe(seen, configure={"require_organization": True})
    for refused in (
        Export.perform_async,
        lambda: publish(1),
        lambda: publish_group(1),
        lambda: worker.perform_async(Changed(data={})),
    ):
        with pytest.raises(MissingOrganization, match=r"eventstore\.context"):
            refused()
    assert event_store.jobs == []
    Sweep.perform_async()
    publish(1, organization=1)
    event_store.drain()
    assert seen == [1]
    with pytest.raises(ConfigurationError, match="cross_organization = True"):
        type("Careless", (CronjobWorker,), {"cron": "@daily", "perform": lambda self: None})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"deduplicate": "until_executing"}, "only for idempotent workers"),
        ({"deduplicate": "until_execute", "idempotent": True}, 'Did you mean "until_executed"'),
        ({"rerun_if_deduplicated": True}, 'needs deduplicate = "until_executed"'),
        ({"cross_organization": True, "idempotent": True}, "only for cron jobs"),
        ({"concurrency_limit": -1}, "Give a whole number"),
        ({"concurrency_limit": True}, "Give a whole number"),
        ({"concurrency_limit": lambda self: 1}, "a lambda or a static method"),
        ({"rate_limit": "100/m"}, "Give a count and a period"),
        ({"rate_limit": (100, 0)}, "above zero"),
        ({"defer_on": lambda: None}, "Give a list of functions"),
        ({"defer_by": 0}, "above zero"),
        ({"ordering_key": "id"}, "Define it as a method"),
    ],
)
def test_a_wrong_policy_fails_where_it_is_written(unconfigured, attributes, message):
    with pytest.raises(ConfigurationError, match=message):
        type("Wrong", (ApplicationWorker,), {"perform": lambda self: None, **attributes})


def test_jobs_that_never_started_spend_none_of_the_rate(seen, event_store):
    reasons = ["ill"]
    subscribe(seen, rate_limit=(3, 3600), defer_on=[lambda: reasons[0]])
    publish(1, 2, 3)
    event_store.drain()
    reasons[0] = None
    event_store.drain()
    assert seen == [1, 2, 3]


def test_limited_capacity_ignores_inherited_deduplication(seen, event_store):
    class Base(ApplicationWorker):
        idempotent, deduplicate = True, "until_executed"

    class Drainer(Base, LimitedCapacityWorker):
        max_running_jobs = 1

        def remaining_work_count(self):
            return 5 - len(seen)

        def perform_work(self):
            seen.append("piece")

    EventStore.configure([])
    Drainer.perform_with_capacity()
    event_store.drain()
    assert len(seen) == 5


def test_keys_see_the_handlers_defaults(seen, event_store):
    class Sync(ApplicationWorker):
        idempotent, deduplicate = True, "until_executing"

        def ordering_key(self, id, kind):
            seen.append(kind)

        def perform(self, id, kind="full"):
            pass

    EventStore.configure([])
    assert Sync.perform_async(1) == Sync.perform_async(1, "full") != Sync.perform_async(1, "quick")
    assert seen == ["full", "full", "quick"]


def test_a_workers_actor_carries_the_context_and_needs_an_organization(seen, event_store):
    class Export(ApplicationWorker):
        def perform(self):
            seen.append(eventstore.current_context().organization_id)

    EventStore.configure([], require_organization=True)
    with pytest.raises(MissingOrganization):
        Export.actor.send()
    with eventstore.context(organization=7):
        Export.actor.send()
    event_store.drain()
    assert seen == ["7"]


def test_a_capacity_beyond_one_call_to_redis_is_queued_whole(cli, link):
    class Wide(LimitedCapacityWorker):
        max_running_jobs = 4_100

        def remaining_work_count(self):
            return 5_000

        def perform_work(self): ...

    EventStore.configure([])
    Wide.perform_with_capacity()

    assert link.command("HLEN", link.key("jobs")) == 4_100
