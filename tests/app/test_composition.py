"""Groups that extend others, worker packages, and what combines with delays and lineage."""

import pytest

import eventstore
from eventstore import BaseSubscriptions, CloudEvent, EventStore, InvalidSubscriber, Subscriber


class Made(CloudEvent):
    event_category = "composition"
    event_type = "made"
    data_schema = {"type": "object"}


class Community(Subscriber):
    def handle_event(self, event):
        pass


class Enterprise(Community):
    pass


class CommunitySubscriptions(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Community, to=Made, delay=60, group_size=2)


class EnterpriseSubscriptions(CommunitySubscriptions):
    def register(self):
        super().register()
        self.store.subscribe(Enterprise, to=Made)


@pytest.fixture
def store(unconfigured, event_store):
    unconfigured.keep()
    return event_store


def test_a_group_extends_another_and_replaces_it_in_the_list(store):
    with pytest.raises(InvalidSubscriber, match="list only the subclass"):
        EventStore.configure([CommunitySubscriptions, EnterpriseSubscriptions])
    EventStore.configure([EnterpriseSubscriptions])
    EventStore.publish(Made(data={}))
    assert [job.worker for job in store.jobs] == [Enterprise, Community]


def test_the_first_wave_starts_after_the_delay(store):
    EventStore.configure([CommunitySubscriptions], wave_size=2)
    EventStore.publish_group([Made(data={}) for _ in range(9)])
    assert [job.delay.total_seconds() for job in store.jobs] == [60, 60, 70, 70, 80]


def test_an_event_made_earlier_inherits_where_it_is_published(store):
    EventStore.configure([CommunitySubscriptions])
    event = Made(data={"n": 1.10}, organization=1)
    with eventstore.context(organization=2, current_user=3, correlation_id="request"):
        EventStore.publish(event)
    [sent] = store.jobs[0].events
    assert (sent.organization_id, sent.user_id, sent.correlation_id) == ("1", "3", "request")
    assert (sent.id, sent.data, event.user_id) == (event.id, event.data, None)


def test_workers_imports_a_package_and_everything_under_it(store, tmp_path, monkeypatch):
    deep = tmp_path / "shop_jobs" / "billing"
    deep.mkdir(parents=True)
    for folder in (deep, deep.parent):
        (folder / "__init__.py").touch()
    (deep.parent / "__main__.py").write_text("raise SystemExit")
    (deep / "invoices.py").write_text(
        "import eventstore\nclass Send(eventstore.ApplicationWorker):\n    def perform(self): pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert "shop_jobs.billing.invoices.Send" in EventStore.configure([], workers=["shop_jobs"]).broker.actors


def test_a_delay_that_has_passed_means_now(store):
    EventStore.configure([])
    Community.perform_in(-0.1, Made(data={}))
    assert [job.delay.total_seconds() for job in store.jobs] == [0]
