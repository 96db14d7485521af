"""The commands, the dashboard and a worker's log show a cluster as one system, also with a primary down."""

import importlib
import json
import os
import re
import signal
import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from eventstore import Batch, EventStore, EventStoreError
from tests.cluster.shop import APP
from tests.dashboard.conftest import browser, open_client, serve, visit  # noqa: F401
from tests.dashboard.pages import PAGES, text
from tests.support.cluster import RedisCluster
from tests.support.commands import answer, published, run
from tests.support.internals import metrics
from tests.support.kit import run_jobs

# ruff: noqa: F811

thorough = pytest.mark.thorough


@pytest.fixture
def load(unconfigured):
    """Configures a shop's application in this process."""

    def load(shop):
        os.environ["EVENTSTORE_URL"] = shop.env["EVENTSTORE_URL"]
        importlib.invalidate_caches()
        sys.path.insert(0, str(shop.folder))
        return importlib.import_module("app")

    return load


@pytest.fixture
def app(load, shop):
    return load(shop)


def node_of(node):
    return f"(node 127.0.0.1:{node.port})"


def test_doctor_names_each_node_and_counts_over_all_partitions(app, cluster):
    for n in range(24):
        app.Plain.perform_async(n)
        app.Plain.perform_in(3600, n)
    run("defer", "Plain")

    found = answer("doctor", exits=1)

    assert [each["check"] for each in found] == [*["persistence"] * 3, "listener", "switch"]
    assert [each["server"] for each in found[:3]] == [f"{cluster.url} {node_of(n)}" for n in cluster.nodes]
    assert "has 48 jobs (24 scheduled)" in found[3]["message"]


def test_limit_says_what_it_comes_to(app):
    said = run("limit", "Plain", 5, "--rate", "5/1m").stdout
    assert "5 at a time, which comes to 12" in said
    assert "each runs 1 at a time and starts 1 in 144 s, so 12 may start together" in said
    assert answer("limit", "Plain", 13)["concurrency_comes_to"] == 24
    assert "13 at a time, which comes to 24" in run("status").stdout
    for exact in ("Two", "OnePerTenant"):
        assert run("limit", exact, 5).stdout == f"app.{exact}: 5 at a time.\n"


def test_scheduled_jobs_come_by_due_time_and_no_page_repeats_or_skips(app):
    noon = datetime.now(UTC) + timedelta(hours=1)
    later = [app.Plain.perform_at(noon + timedelta(seconds=n), n) for n in range(15, 0, -1)]
    tied = [app.Plain.perform_at(noon, n) for n in range(25)]

    listed, after = [], ""
    while after is not None:
        page = run("jobs", "list", "--state", "scheduled", "--limit", 7, "--after", after, "--json")
        listed += json.loads(page.stdout)
        EventStore.job(listed[-1]["id"]).cancel()  # The place that it marks must outlast it.
        after = page.stderr.split()[-1] if page.stderr else None

    assert [job["id"] for job in listed] == [*sorted(tied), *reversed(later)]
    assert {job["shard"] for job in listed} == {"default"}


@thorough
def test_an_event_is_counted_once_and_replayed_once_in_the_order_of_its_key(app, shop):
    for n in range(40):
        EventStore.publish(app.placed(n))
    EventStore.publish_group([app.placed(n) for n in range(40, 120)])
    run_jobs()
    (shop.folder / "ledger.jsonl").unlink()

    logged = [json.loads(line)["data"]["n"] for line in run("log", "--json").stdout.splitlines()]
    for worker in ("ByCustomer", "ByShop"):
        run("replay", "--to", worker, "--yes", "--rate", 100_000)
    run_jobs()

    assert published() == {"shop.placed": 120}
    assert (logged[:40], sorted(logged)) == (list(range(40)), list(range(120)))
    assert sorted(shop.numbers("ByCustomer")) == sorted(shop.numbers("ByShop")) == list(range(120))
    shop.assert_in_order(range(120))


@thorough
def test_following_the_log_gives_each_event_once_and_in_order(app, shop):
    EventStore.publish(app.placed(0))
    follower = shop.start("eventstore", "log", "--follow", "--json").wait_for_output('"n"')
    for n in range(1, 300):
        EventStore.publish(app.placed(n))

    follower.wait_for_output('"n"', times=300)

    assert [json.loads(line)["data"]["n"] for line in follower.output.splitlines()] == list(range(300))


@thorough
def test_the_charts_add_up_the_partitions(app, shop):
    for n in range(30):
        EventStore.publish(app.placed(n))
    for n in range(24):
        app.Plain.perform_async(n, "never")
    shop.worker("--processes", "1", "--queues", "urgent")

    def latest():
        return [(each.published, each.ready["default"]) for each in metrics.history(900)[-1:]]

    shop.wait_for(lambda: latest() == [(30, 30 + 30 + 7 + 5 + 24)])  # Of a key, only the first is ready.


@thorough
def test_with_only_a_url(shop, cluster, unconfigured):
    shop.python("with Batch(): Plain.perform_in(3600, 1)")
    shop.worker("--processes", "1")
    shop.wait_for(lambda: len([key for key in cluster.all_keys() if b":rules:" in key]) == 12)
    os.environ["EVENTSTORE_URL"] = cluster.url

    assert [(each["shard"], each["pending"]) for each in answer("batches", "list")] == [("default", 1)]
    assert answer("limit", "app.Plain", 5)["concurrency_comes_to"] == 12
    assert "concurrency_comes_to" not in answer("limit", "app.Two", 5)


@thorough
def test_held_and_stuck_jobs_are_reported_once(shop):
    shop.python("for n in range(24): Once.perform_async(n)\nPlain.perform_async(1, 'never')")
    shop.write(APP.replace("class Once(", "class Twice("))
    shop.worker("--processes", "1", "--stuck-after", "1")

    def findings():
        found = json.loads(shop.ask("doctor", "--json", exits=1).stdout)
        return [(each["check"], each["message"].partition(" job")[0]) for each in found[3:]]

    shop.wait_for(lambda: findings() == [("stuck", "app.Plain"), ("held", "app.Once has 24")])


@thorough
def test_check_warns_of_a_move_to_or_from_home(shop, redis_server):
    (shop.folder / "old.json").write_text(shop.ask("manifest").stdout)
    changed = APP.replace("class Two(Plain):\n    concurrency_limit = 2", "class Two(Plain):\n    pass")
    changed = changed.replace("class Once(Plain):", "class Once(Plain):\n    rate_limit = (1, 1)")
    changed = changed.replace("    concurrency_limit = 2", "    concurrency_limit = 3")
    shop.write(changed.replace("= 1\n    def limit_key", "= 1\n    debounce = 1\n    def limit_key"))

    def moves(**env):
        found = json.loads(shop.ask("check", "--against", "old.json", "--json", env=env).stdout)["findings"]
        homes = [each for each in found if each["change"] == "home-changed"]
        return {each["subject"]: re.search(r"to (home|all)", each["message"])[1] for each in homes}

    assert moves() == {"app.Two": "all", "app.Once": "home", "app.OnePerTenant": "home"}
    assert moves(EVENTSTORE_URL=redis_server.url) == {}


@thorough
def test_a_queue_moves_into_a_cluster_and_out_again_in_order(shop_on, cluster, redis_server):
    shop = shop_on(redis_server.url)
    shop.write(APP.replace("[Shop], ", f"[Shop], shards={{'big': {cluster.url!r}}}, "))
    shop.python("for n in range(60): EventStore.publish(placed(n))\nPlain.perform_in(3600, 1)")

    def move(shard):
        moved = shop.ask("queues", "migrate", "default", "default", "--to-shard", shard, "--json")
        jobs = json.loads(shop.ask("jobs", "list", "--json").stdout)
        return json.loads(moved.stdout)["total"], Counter(job["shard"] for job in jobs)

    assert move("big") == (241, {"big": 241})
    assert all(node.client.keys("*:jobs") for node in cluster.primaries)
    assert move("default") == (241, {"default": 241})
    shop.worker("--processes", "1")
    assert len(shop.wait_for_records(240)) == 240
    shop.assert_in_order(range(60))


MAIL = """
import os
from sqlalchemy import create_engine, text
from eventstore import *
from eventstore.contrib.sqlalchemy import metadata
from kit import record

metadata.create_all(create_engine("sqlite:///mail.db"))

class Placed(CloudEvent):
    event_category, event_type, data_schema = "shop", "placed", {"required": ["n"]}

class Sent(CloudEvent):
    event_category, event_type, data_schema = "mail", "sent", {"required": ["n"]}

class ByCustomer(Subscriber):
    def ordering_key(self, event):
        return event.data["customer"]
    def handle_event(self, event):
        record(worker="ByCustomer", **event.data)
        EventStore.publish(Sent(data=dict(event.data)))

class ByShop(ByCustomer):
    def ordering_key(self, event):
        return event.data["shop"]
    def handle_event(self, event):
        record(worker="ByShop", **event.data)

class Count(Projection):
    def reset(self):
        pass
    def handle_event(self, event):
        record(worker="Count", **event.data)

class Mail(BaseSubscriptions):
    def register(self):
        for worker in (ByCustomer, ByShop):
            self.store.subscribe(worker, to=Placed, from_service="eventstore")
        self.store.subscribe(Count, to=Sent)

EventStore.configure(
    [Mail],
    namespace="mail",
    services={"eventstore": os.environ["EVENTSTORE_URL"]},
    database_url="sqlite:///mail.db",
    history=True,
)
"""


@thorough
def test_a_service_on_a_cluster_takes_events_from_one_and_projects_its_own(shop, cluster):
    shop.write(APP.replace('event_type = "placed"', 'event_type = "placed"\n    public = True'))
    shop.write(MAIL, "mail.py")
    as_mail = {"EVENTSTORE_APP": "mail"}
    shop.ask("services", "register", env=as_mail)
    shop.python("for n in range(40): EventStore.publish(placed(n))")

    [service] = json.loads(shop.ask("services", "list", "--json").stdout)
    assert (service["name"], service["backlog"]) == ("mail", 40)

    shop.worker("--processes", "1", env=as_mail)
    shop.wait_for_records(120)
    for worker in ("ByCustomer", "ByShop", "Count"):
        assert sorted(shop.numbers(worker)) == list(range(40))
    shop.assert_in_order(range(40))
    assert len(shop.ask("log", "--type", "shop.placed", env=as_mail).stdout.splitlines()) == 40


@thorough
def test_a_primary_that_is_down_is_named_once_and_costs_one_timeout(shop_on, load, open_client):
    with RedisCluster(cluster_node_timeout=600_000) as cluster:
        shop = shop_on(f"{cluster.url}?socket_timeout=2")
        app, lost = load(shop), cluster.nodes[1]
        # A long group takes up a partition's whole turn.
        groups = [app.Plain.bulk_perform_async([("fail",), *[(0,)] * 31]) for _ in range(12)]
        dead = [ids[0] for ids in groups]
        worker, client = shop.worker("--processes", "1"), open_client()
        shop.wait_for(lambda: answer("status")["dead"] == 12)
        worker.wait_for_output("is not persistent", times=3)

        lost.process.send_signal(signal.SIGSTOP)
        began = time.monotonic()
        assert text(client.get("/queues")).count(node_of(lost)) == 1
        assert time.monotonic() - began < 4 * 2  # It has four partitions.

        lost.kill()
        for path in PAGES:
            shown = text(client.get(path))
            assert (shown.count("Part of the cluster"), shown.count(node_of(lost))) == (1, 1)
        assert Counter(client.get("/dead/job", params={"id": id}).status_code for id in dead) == {
            200: 8,
            503: 4,
        }
        for command in (
            *("status", "doctor", "log", "metrics", "defer Plain", "replay --to Free", "explain nothing"),
            *("jobs list", "jobs show nothing", "dead list", "dead retry --all", "batches list"),
            *("schedules list", "schedules remove nothing", "queues migrate default other"),
        ):
            assert run(*command.split(), exits=1).output.count(node_of(lost)) == 1, command
        with pytest.raises(EventStoreError) as raised:
            EventStore.job("nothing")
        assert str(raised.value).count(node_of(lost)) == 1
        assert len(answer("dead", "list", exits=1)) == 8
        assert list(answer("status", exits=1)["unreachable"]) == ["default"]
        assert "deferred" in run("doctor", exits=1).stdout

        lost.start()
        worker.wait_for_output(f"{node_of(lost)} answers again")
        cluster.wait_until_whole()
        # For a few seconds, this process remembers the timeout.
        shop.wait_for(lambda: "deferred in 8 of 12 partitions" in run("doctor", exits=1).stdout)
        assert worker.stop() == 0
        lines = Counter(json.loads(line)["message"] for line in worker.output.splitlines())
        assert {count for line, count in lines.items() if "(node " in line} == {1}
        assert worker.output.count("is not persistent") == 3


@thorough
def test_a_cluster_that_is_down_costs_one_wait(shop_on):
    with RedisCluster(cluster_node_timeout=1_000) as cluster:
        shop = shop_on(f"{cluster.url}?socket_timeout=2")
        worker = shop.worker("--processes", "1")
        cluster.nodes[1].kill()
        worker.wait_for_output("some slots have no primary")

        began = time.monotonic()
        assert shop.ask("status", exits=1).stderr.count("some slots have no primary") == 1
        worker.stop()
        assert time.monotonic() - began < 12 * 2  # Each of the two has eight partitions that wait.


@thorough
def test_every_page_in_a_browser(app, shop, serve, visit):
    for n in range(30):
        EventStore.publish(app.placed(n))
        app.Plain.perform_async("fail")
    with Batch():
        app.Plain.perform_in(3600, 1)
    EventStore.schedule("digest", app.OnePerTenant.job_for(3), cron="0 0 1 1 *")
    run_jobs()
    run("limit", "Plain", 5)
    address, rows = serve(), {}

    for path in PAGES:
        page = visit(address, path)
        assert "default/" not in page.content()
        assert page.locator("#total-dead b").inner_text() == "30"
        rows[path] = page.locator("tr[id]").all_inner_texts()

    counts = {"/queues": 3, "/events": 30, "/dead": 25, "/jobs": 1, "/batches": 1, "/schedules": 1}
    assert {path: len(rows[path]) for path in counts} == counts
    assert sum("5 at a time, which comes to 12" in row for row in rows["/workers"]) == 1
    visit(address, "/dead").get_by_role("link", name="Older").click()
    page.wait_for_url(re.compile("before="))
    assert page.locator("tr[id]").count() == 5
