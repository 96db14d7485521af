"""The session of a worker that sets `data_consistency`, on the primary."""

from contextlib import nullcontext, suppress

import pytest
from sqlalchemy import exc, text

from eventstore import EventStore
from eventstore.testing import IsolatedStore, consume_event
from tests.sql.rig import Ping, only_postgres, only_sqlite, ping
from tests.sql.test_inbox import ADD, recorder
from tests.support.internals import _engines, current_app, run_coroutine

both_kinds = pytest.mark.parametrize("is_async", [False, True])


def worker_that(work, is_async, **attributes):
    def plain(self, event):
        work(self.session, event.data["n"])

    async def awaited(self, event):
        await self.session.run_sync(work, event.data["n"])

    handler = awaited if is_async else plain
    return recorder(handle_event=handler, inbox=False, data_consistency="always", **attributes)


@only_postgres
@both_kinds
def test_a_swallowed_error_that_loses_the_writes_fails_the_job(rig, is_async):
    def work(session, n):
        session.execute(ADD, {"n": n})
        session.commit()
        session.execute(ADD, {"n": n + 10})
        with suppress(exc.DBAPIError), session.begin_nested() if n == 2 else nullcontext():
            session.execute(text("SELECT 1 / 0"))

    worker = worker_that(work, is_async)
    rig.configure(worker)
    with pytest.raises(exc.InvalidRequestError, match="begin_nested"):
        consume_event(worker, ping(1))
    consume_event(worker, ping(2))
    assert rig.effects() == [1, 2, 12]


@only_sqlite
@both_kinds
def test_waiting_for_a_connection_spends_no_retry(rig, monkeypatch, is_async):
    monkeypatch.setattr(_engines, "MAX_CONNECTIONS", 1)
    monkeypatch.setattr(_engines, "_PATIENCE", 0.05)
    rig.configure(worker_that(lambda session, n: session.execute(ADD, {"n": n}), is_async, retries=0))
    engines = current_app().backend.primary
    taken = (engines.asynchronous() if is_async else engines.sync()).connect()
    if is_async:
        run_coroutine(taken.start())
    with IsolatedStore() as store:
        EventStore.publish(Ping(data={"n": 1}))
        store.drain()
        assert rig.effects() == []
        run_coroutine(taken.close()) if is_async else taken.close()
        store.advance(1)
        store.drain()
    assert rig.effects() == [1]


@only_sqlite
def test_a_timeout_of_another_pool_is_the_jobs_failure(rig):
    def work(session, n):
        session.execute(ADD, {"n": n})
        raise exc.TimeoutError

    worker = worker_that(work, is_async=False)
    rig.configure(worker)
    with pytest.raises(exc.TimeoutError):
        consume_event(worker, ping(1))
