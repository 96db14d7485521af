from types import SimpleNamespace

import pytest
from starlette.authentication import UnauthenticatedUser

import eventstore
from eventstore import ApplicationWorker, CloudEvent, ConfigurationError, EventStore
from eventstore.testing import IsolatedStore


class Visited(CloudEvent):
    event_category, event_type, data_schema = "site", "visited", {"type": "object"}


@pytest.mark.parametrize("level", ["sticky", "delayed"])
def test_data_consistency_needs_a_database(unconfigured, level):
    class Reader(ApplicationWorker):
        data_consistency = level

        def perform(self): ...

    with pytest.raises(ConfigurationError, match=r"Reader sets data_consistency.*Pass database_url="):
        EventStore.configure([])


def test_the_default_needs_one_only_for_its_session(unconfigured):
    class Plain(ApplicationWorker):
        data_consistency = "always"

        def perform(self, name):
            getattr(self, name)

    class Awaited(Plain):
        async def perform(self, name):
            getattr(self, name)

    EventStore.configure([])
    for worker in Plain, Awaited:
        with IsolatedStore() as store:
            worker.perform_async("job")
            store.drain()
            worker.perform_async("session")
            with pytest.raises(ConfigurationError, match=r"uses self\.session.*Pass database_url="):
                store.drain()


@pytest.mark.parametrize("nobody", [UnauthenticatedUser(), SimpleNamespace(id=0, is_anonymous=True)])
def test_an_anonymous_user_is_no_user(nobody):
    with eventstore.context(current_user=7, organization=1):
        with eventstore.context(current_user=nobody) as inner:
            assert (inner.user_id, inner.organization_id) == (None, "1")
        assert eventstore.current_context().user_id == "7"
        assert Visited(data={}, current_user=nobody).get_extension("authid") is None
