"""Where jobs go on a cluster of three primaries, and the promises that depend on it."""

import json
import re

from tests.cluster.shop import SUBSCRIBERS
from tests.support.cluster import RedisCluster

TAGS = [17, 26, 77, 85, 198, 357, 451, 461, 491, 727, 787, 1076]


def jobs_by_node(cluster):
    return [node.count_jobs() for node in cluster.primaries]


def test_one_workers_jobs_are_spread_evenly_under_tags_that_never_change(shop, cluster):
    shop.python("for _ in range(12): Plain.bulk_perform_async([(n,) for n in range(32)])")

    assert jobs_by_node(cluster) == [128, 128, 128]
    assert sorted({int(re.search(rb"{(\d+)}", key)[1]) for key in cluster.all_keys()}) == TAGS
    assert shop.status()["ready"] == 384


def test_lone_jobs_reach_every_partition_however_fast_they_come(shop, cluster):
    shop.python("for n in range(384): Plain.perform_async(n)")

    assert sum(key.endswith(b":jobs") for key in cluster.all_keys()) == 12


def test_keys_limits_and_batches_hold_across_two_processes(shop, cluster):
    shop.python("""
        for n in range(60):
            EventStore.publish(placed(n))
        EventStore.publish_group([placed(n) for n in range(60, 120)])
        assert len({Once.perform_async(1) for _ in range(24)}) == 1
        keys = [(n,) for n in range(2, 14)]
        assert Once.bulk_perform_async(keys) == Once.bulk_perform_async(keys)
        for n in range(24):
            Two.perform_async(n, "limits")
            OnePerTenant.perform_async(n, "limits")
        with Batch(on_complete=Plain.job_for("complete")):
            Parent.perform_async("limits")
    """)
    assert all(jobs_by_node(cluster))
    assert not [key for key in cluster.all_keys() if key.endswith(b":parcels")]

    shop.worker("--processes", "2", "--threads", "8")
    shop.wait_for(lambda: all(len(shop.numbers(worker)) == 120 for worker in SUBSCRIBERS))
    shop.wait_for(lambda: shop.status()["waiting"] == 22 + 19)
    shop.wait_for(lambda: (len(shop.numbers("Two")), len(shop.numbers("OnePerTenant"))) == (2, 5))
    assert sorted(n % 5 for n in shop.numbers("OnePerTenant")) == [0, 1, 2, 3, 4]
    shop.wait_for(lambda: len(shop.status()["processes"]) == 2)
    shop.open("limits")
    shop.wait_until_idle()

    shop.assert_in_order(range(120))
    assert sorted(shop.numbers("Once")) == list(range(1, 14))
    assert shop.numbers("Plain") == ["child", "complete"]
    assert sorted(shop.numbers("Two")) == list(range(24))


def test_an_idle_process_blocks_no_connection_and_one_is_woken_for_a_job(shop, cluster):
    shop.worker("--processes", "2")

    def sleepers():
        return [node.client.hlen(key) for node in cluster.primaries for key in node.client.keys("*:sleepers")]

    shop.wait_for(lambda: sleepers() == [2] * 12)
    for node in cluster.primaries:
        shop.wait_for(
            lambda node=node: [each["ssub"] for each in node.client.client_list("pubsub")] == ["4"] * 2
        )
        assert node.client.info("clients")["blocked_clients"] == 0
        node.client.config_resetstat()

    shop.python("assert EventStore.job(Plain.perform_async(7)).wait(30).result == 7")

    rings = [node.client.info("commandstats").get("cmdstat_spublish", {}) for node in cluster.primaries]
    assert sum(each.get("calls", 0) for each in rings) == 1


def test_a_publish_is_all_or_nothing_when_a_partition_refuses_its_part(shop_on):
    with RedisCluster() as cluster:
        shop = shop_on(cluster.url)
        shop.python("Plain.perform_async(0)")
        full = cluster.primaries[1]
        full.client.config_set("maxmemory", 1)
        shop.python("""
            for n in range(35):
                try:
                    EventStore.publish(placed(n))
                    record(sent=n)
                except PublishError as error:
                    record(failed=n, unknown=error.outcome_unknown)
                EventStore.publish(placed(100 + n, Viewed))  # It has no key, so it goes elsewhere.
        """)
        refused = {row["failed"] for row in shop.failures() if not row["unknown"]}
        assert refused
        assert shop.sent()
        assert any(key.endswith(b":parcels") for key in cluster.all_keys())

        full.client.config_set("maxmemory", 0)
        shop.worker("--processes", "1")
        shop.wait_for(lambda: not any(key.endswith(b":parcels") for key in cluster.all_keys()))
        shop.wait_until_idle()

    stored = sorted(set(range(35)) - refused)
    assert sorted(shop.numbers("Free")) == [*stored, *range(100, 135)]
    assert [sorted(shop.numbers(worker)) for worker in SUBSCRIBERS[1:]] == [stored] * 3
    shop.assert_in_order(shop.sent())


def test_committed_jobs_come_back_to_a_primary_that_has_lost_them(shop, cluster, tmp_path):
    shop.env["SHOP_DATABASE"] = f"sqlite:///{tmp_path}/shop.db"
    shop.ask("relay", "--create-tables", "--once")
    shop.python("""
        import sqlalchemy
        engine = sqlalchemy.create_engine(os.environ["SHOP_DATABASE"])
        for n in range(30):
            with engine.begin() as connection:
                EventStore.publish(placed(n), session=connection)
    """)
    shop.ask("relay", "--once")
    before = jobs_by_node(cluster)
    assert sum(before) == 120

    cluster.primaries[0].client.flushall()
    cluster.primaries[2].client.flushall()
    shop.ask("relay", "--once")

    assert jobs_by_node(cluster) == before


def test_the_commands_find_and_steer_jobs_in_any_partition(shop):
    ids = shop.python("""
        for n in range(12):
            print(Plain.perform_in(3600, n))
        event = placed(1)
        EventStore.publish(event)
        EventStore.schedule("digest", OnePerTenant.job_for(3), cron="0 0 1 1 *")
        print(event.id)
    """).stdout.split()

    def answer(*arguments):
        return json.loads(shop.ask(*arguments, "--json").stdout)

    assert answer("log")["id"] == ids[-1]  # One line, though several partitions have it.
    assert [(each["name"], each["problem"]) for each in answer("schedules", "list")] == [("digest", None)]
    assert len(re.findall(r"(?m)^\W*app\.\w+", shop.ask("explain", ids.pop()).stdout)) == 4
    shop.ask("jobs", "cancel", ids[5])
    assert answer("queues", "migrate", "default", "slow")["total"] == 15
    assert answer("erase", "--subject", "c1", "--yes")
    assert (shop.status()["scheduled"], shop.status()["ready"]) == (11, 0)
