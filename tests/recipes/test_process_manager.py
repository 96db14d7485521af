"""The code of docs/guides/process-managers.md. test_docs.py runs the page's own test."""

import json
from collections import Counter
from contextlib import nullcontext
from uuid import UUID

import pytest
from sqlalchemy import text

from tests.sql.rig import SQLITE
from tests.support.commands import answer, invoke
from tests.support.doc_pages import ROOT, lay_out

PAGE = ROOT / "docs/guides/process-managers.md"
TABLES = """
from eventstore.contrib.sqlalchemy import metadata
Base.metadata.create_all(engine)
metadata.create_all(engine)
"""

EVERY_ORDER = """
import itertools, json
from eventstore.testing import IsolatedStore, consume_event, fake_resources

NEWS = {"placed": OrderPlaced, "reserved": StockReserved, "out": OutOfStock, "taken": PaymentTaken,
        "failed": PaymentFailed, "timeout": OrderPlaced}
runs = []
for story in ("placed reserved taken timeout", "placed reserved failed timeout", "placed out timeout"):
    for arrivals in itertools.permutations(story.split()):
        with Session.begin() as session:
            session.add(Order(id=(id := uuid4()), sku="tea", cents=1))
        with IsolatedStore() as store, fake_resources(None):
            for name in arrivals * 2:  # The second time as new events, which the inbox lets through.
                consume_event(CheckoutTimeout if name == "timeout" else Checkout, NEWS[name](data={"order_id": id}))
            with Session() as session:
                runs.append([arrivals, session.get(Order, id).status, [job.worker.__name__ for job in store.jobs]])
print(json.dumps(runs))
"""  # noqa: E501


@pytest.mark.parametrize("database", ["sqlite", pytest.param("mysql", marks=pytest.mark.thorough)])
def test_every_order_of_arrival_with_duplicates(project, request, database):
    lay_out(PAGE, project)
    url = "sqlite:///shop.db" if database == "sqlite" else request.getfixturevalue(database).url
    runs = json.loads(project.python(TABLES + EVERY_ORDER, env={"DATABASE_URL": url}).stdout)
    assert len(runs) == 54
    for arrivals, status, jobs in runs:
        in_time = {"reserved", "taken"} <= set(arrivals[: arrivals.index("timeout")])
        assert status == ("confirmed" if in_time else "cancelled"), arrivals
        assert len(jobs) == len(set(jobs)), arrivals
        assert ("ReleaseStock" in jobs) == ("reserved" in arrivals and not in_time), arrivals
        assert ("RefundPayment" in jobs) == ("taken" in arrivals and not in_time), arrivals


# The price tells the provider what to do.
PAID, DECLINED, LATE, RACING, CUT_OFF = range(1, 6)


@pytest.mark.parametrize("database_url", [SQLITE, "postgresql"], indirect=True)
def test_the_books_balance_after_a_kill_and_a_race(project, cli, server, database, database_url):
    down = {LATE, RACING}
    charged, refunded = set(), set()

    def provider(request):
        body, key = json.loads(request.body), request.headers["idempotency-key"]
        if body.get("cents") in {DECLINED, *down}:
            return 402 if body["cents"] == DECLINED else 503, {}
        (charged if request.path == "/charges" else refunded).add((UUID(body["order"]), key))
        if body.get("cents") == CUT_OFF:
            server.released.wait()
        return 200, {}

    def rows(query):
        with database.connect() as connection:
            return connection.execute(text(query)).all()

    def orders():
        return Counter(map(tuple, rows("SELECT cents, status, stock, payment FROM orders")))

    def hurry(*workers, until):
        def is_done():
            if ids := [job["id"] for job in answer("jobs", "list") if job["worker"] in workers]:
                invoke("jobs", "run", *ids)  # It refuses those that are already on their way.
            return until()

        project.wait_for(is_done, f"the jobs of {workers}")

    def is_quiet():
        return not (
            answer("jobs", "list") or rows("SELECT 1 FROM eventstore_outbox") or answer("jobs", "list")
        )

    def place(*prices, sku="tea"):
        return f"for cents in {prices}: place_order({sku!r}, cents)\n"

    server.answer = provider
    lay_out(PAGE, project)
    project.env |= {"DATABASE_URL": database_url, "PAYMENTS_URL": server.url, "NO_PROXY": "127.0.0.1"}
    stock = 'with Session.begin() as session: session.add(Product(sku="tea", in_stock=100))\n'
    project.python(TABLES + stock + place(CUT_OFF, *[PAID, DECLINED, LATE] * 5) + place(PAID, sku="none"))
    worker = project.worker("--processes", "2")

    # The provider has charged, and the process dies before it hears so.
    project.wait_for(lambda: any(json.loads(each.body)["cents"] == CUT_OFF for each in server.requests))
    for process in worker.family():
        if process.pid in {each["pid"] for each in answer("status")["processes"]}:
            process.kill()
    worker.wait_for_output("Returned")
    server.released.set()
    settled = Counter({
        (PAID, "confirmed", "reserved", "taken"): 5,
        (PAID, "cancelled", "requested", "none"): 1,
        (CUT_OFF, "confirmed", "reserved", "taken"): 1,
        (DECLINED, "cancelled", "released", "requested"): 5,
    })  # fmt: skip
    project.wait_for(lambda: orders() == settled + Counter({(LATE, "open", "reserved", "requested"): 5}))

    hurry("app.CheckoutTimeout", until=lambda: orders()[LATE, "cancelled", "released", "requested"] == 5)
    down.remove(LATE)
    settled[LATE, "cancelled", "released", "refunded"] = 5
    hurry("app.TakePayment", until=lambda: orders() == settled)

    # On PostgreSQL, the payment and the timeout are held until both have reached the order's row.
    project.python(place(RACING))
    project.wait_for(lambda: any(json.loads(each.body).get("cents") == RACING for each in server.requests))
    with database.begin() if database.name == "postgresql" else nullcontext() as holder:
        if holder:
            holder.execute(text("SELECT 1 FROM orders FOR UPDATE"))
        down.remove(RACING)
        blocked = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        hurry("app.TakePayment", "app.CheckoutTimeout", until=lambda: not holder or len(rows(blocked)) == 2)

    hurry("app.TakePayment", until=is_quiet)
    assert worker.stop() == 0
    assert list(orders() - settled) in (
        [(RACING, "confirmed", "reserved", "taken")],
        [(RACING, "cancelled", "released", "refunded")],
    )
    confirmed = {UUID(str(id)) for (id,) in rows("SELECT id FROM orders WHERE status = 'confirmed'")}
    assert rows("SELECT in_stock FROM products") == [(100 - len(confirmed),)]
    assert (len(charged), len(refunded)) == (12, 12 - len(confirmed))
    assert dict(charged).keys() - dict(refunded).keys() == confirmed
    assert sum(json.loads(each.body)["cents"] == CUT_OFF for each in server.to("/charges")) == 2
