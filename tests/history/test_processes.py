"""Projections in worker processes."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.history.under_fire import Ledger
from tests.sql.rig import only_servers
from tests.support.apps import app
from tests.support.doc_pages import ROOT


@only_servers
@pytest.mark.thorough
def test_rebuilt_under_eight_writers_and_kills_it_equals_a_sql_sum(project, database_url):
    ledger = Ledger(project, database_url)
    try:
        assert ledger.run(rounds=1) >= 300
    finally:
        ledger.engine.dispose()


RELEASES = app("""
    from sqlalchemy import text

    class Pong(Ping):
        event_type = "pong"

    class Seen(Projection):
        worker_name = os.environ.get("NAME", "seen")
        previous_names = ["seen"] if "NAME" in os.environ else []
        version = int(os.environ.get("VERSION", 1))

        def reset(self):
            self.session.execute(text("CREATE TABLE IF NOT EXISTS seen (n, version)"))
            self.session.execute(text("DELETE FROM seen"))

        def handle_event(self, event):
            self.session.execute(text("INSERT INTO seen VALUES (:n, :v)"), {**event.data, "v": self.version})

    class Group(BaseSubscriptions):
        def register(self):
            self.store.subscribe(Seen, to=[Ping, Pong] if "PONG" in os.environ else Ping)

    EventStore.configure([Group], database_url="sqlite:///shop.db", history=True)
""")


@pytest.fixture
def shop(project):
    """On the tables of commit 44d9efc, once the newer ones have been added."""
    with closing(sqlite3.connect(project.folder / "shop.db", timeout=60, isolation_level=None)) as database:
        database.executescript((ROOT / "tests/released/shop.sql").read_text())
        project.write(RELEASES)
        project.query = lambda query: database.execute(query).fetchall()
        yield project


def test_the_released_tables_stay_whole_when_the_new_ones_are_made(shop):
    def contents():
        return [
            shop.query(f"SELECT * FROM {name}")
            for name in ("eventstore_outbox", "eventstore_inbox", "points")
        ]

    before = contents()
    assert "eventstore relay --create-tables" in shop.ask("doctor", exits=1).stdout.partition("history:")[2]
    shop.ask("relay", "--create-tables")
    assert contents() == before
    assert all(before)
    assert "history:" not in shop.ask("doctor", exits=1).stdout


def test_releases_run_side_by_side(shop):
    def publish(n, type="ping"):
        envelope = {"specversion": "1.0", "id": str(n), "source": "x", "type": f"test.{type}"}
        shop.ask("publish", shop.write(json.dumps(envelope | {"data": {"n": n}}), "event.json"))

    def wait_for(*rows):
        shop.wait_for(lambda: shop.query("SELECT * FROM seen") == list(rows), rows)

    shop.ask("relay", "--create-tables")
    shop.query("DELETE FROM eventstore_outbox")
    shop.query("CREATE TABLE seen (n, version)")
    publish(1, "pong")
    publish(2)
    older = shop.worker("--processes", "1")
    wait_for((2, 1))
    # A raised version is rebuilt, and the older one stands down.
    newer = shop.worker("--processes", "1", env={"VERSION": "2"})
    wait_for((2, 2))
    publish(3)
    wait_for((2, 2), (3, 2))
    older.stop()
    # A release that renames it and adds a type, with the same version, gets what was passed over.
    shop.worker("--processes", "1", env={"VERSION": "2", "PONG": "1", "NAME": "renamed"})
    wait_for((1, 2), (2, 2), (3, 2))
    publish(4, "pong")
    publish(5)
    wait_for((1, 2), (2, 2), (3, 2), (4, 2), (5, 2))
    assert newer.process.poll() is None
