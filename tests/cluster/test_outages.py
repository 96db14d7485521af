"""What a publish and a worker do while some or all of a cluster does not answer."""

import signal
import time

import pytest

from eventstore import ApplicationWorker, EventStore
from tests.cluster.shop import SUBSCRIBERS
from tests.support import isolation
from tests.support.cluster import RedisCluster

pytestmark = pytest.mark.thorough

# It publishes while all is well, and then times each call.
TIMED = """
from app import *
for n in range(384):
    Plain.perform_async(n)
print("warm", flush=True)
wait_until_open("frozen")
for call in {calls}:
    started = time.monotonic()
    try:
        call()
    except PublishError as error:
        record(failed=str(error), seconds=time.monotonic() - started)
"""
BACK_HOME = """
from app import *
Two.perform_async(0)
print("warm", flush=True)
wait_until_open("frozen")
try:
    Two.perform_async(1)
except PublishError:
    print("timed out", flush=True)
wait_until_open("thawed")
Two.perform_async(2)
while True:
    Plain.bulk_perform_async([(0,)] * 32)
    time.sleep(0.05)
"""
ONE_TIMEOUT = 7  # With the look for a new primary, and room for a slow machine.


def seconds_to_fail(shop, nodes, calls):
    publisher = shop.start("python", "-c", TIMED.format(calls=calls)).wait_for_output("warm")
    for node in nodes:
        node.process.send_signal(signal.SIGSTOP)
    shop.open("frozen")
    assert publisher.process.wait(90) == 0, publisher.output
    return [row["seconds"] for row in shop.failures()]


def test_a_publish_soon_gives_up_on_a_cluster_that_is_silent(shop_on):
    with RedisCluster(6) as cluster:
        shop = shop_on("redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in cluster.nodes[:3]))
        seconds_to_fail(shop, cluster.nodes, "[lambda: Plain.perform_async(1)] * 3")
        shop.python("""
            started = time.monotonic()
            try:
                Plain.perform_async(1)
            except PublishError as error:
                record(failed=str(error), seconds=time.monotonic() - started)
        """)

    assert [row["seconds"] < ONE_TIMEOUT for row in shop.failures()] == [True] * 4, shop.failures()


def test_a_silent_primary_costs_a_publish_one_timeout_however_many_partitions_it_has(shop_on):
    with RedisCluster(cluster_node_timeout=60_000) as cluster:
        shop = shop_on(cluster.url)
        group = "[placed(n, customer=f'c{n}') for n in range(60)]"
        [seconds] = seconds_to_fail(shop, cluster.nodes[1:2], f"[lambda: EventStore.publish_group({group})]")

    assert seconds < ONE_TIMEOUT


def test_after_one_timeout_a_publisher_keeps_away_from_a_silent_primary(shop_on):
    with RedisCluster(cluster_node_timeout=600_000) as cluster:
        shop = shop_on(f"{cluster.url}?socket_timeout=1")
        calls = "[lambda: Plain.bulk_perform_async([(0,)] * 32) and time.sleep(0.05)] * 120"

        # Each call takes a partition's whole turn, and they outlast the usual rest after a failure.
        assert len(seconds_to_fail(shop, cluster.nodes[1:2], calls)) == 1


def test_a_publisher_goes_back_to_a_primary_that_has_taken_a_write(shop_on):
    with RedisCluster(cluster_node_timeout=600_000) as cluster:
        shop = shop_on(f"{cluster.url}?socket_timeout=1")
        home = cluster.nodes[0]
        publisher = shop.start("python", "-c", BACK_HOME).wait_for_output("warm")
        home.process.send_signal(signal.SIGSTOP)
        shop.open("frozen")
        publisher.wait_for_output("timed out")
        home.process.send_signal(signal.SIGCONT)

        before = home.count_jobs()
        shop.open("thawed")
        # Without that write, it would stay away for 30 s.
        shop.wait_for(lambda: home.count_jobs() >= before + 32, timeout=20)


def test_a_new_process_finds_a_primary_that_is_up(tmp_path):
    with RedisCluster(2, cluster_require_full_coverage="no") as cluster:
        cluster.nodes[1].kill()
        for _ in range(30):
            with isolation.unconfigured_process(tmp_path):

                class Export(ApplicationWorker):
                    worker_name = "export"

                    def perform(self):
                        pass

                EventStore.configure([], url=cluster.url)
                Export.perform_async()

        assert cluster.nodes[0].count_jobs() == 30


def test_a_worker_does_not_keep_reading_parcels_that_it_cannot_forward(shop_on):
    with RedisCluster() as cluster:
        shop = shop_on(cluster.url)
        shop.python("Plain.perform_async(0)")
        home, *others = cluster.primaries
        home.client.config_set("maxmemory", 1)
        shop.python("""
            def is_taken(key):
                try:
                    EventStore.publish(placed(-1, customer=key, shop=key))
                except PublishError:
                    return False
                return True

            key = next(filter(is_taken, "abcdefghijklmnopqrstuvwxyz"))
            for n in range(600):
                EventStore.publish(placed(n, customer=key, shop=key))
        """)
        [origin] = [node.client for node in others if node.client.keys("*:parcels")]
        [due] = origin.keys("*:parcels:due")
        before, started = dict(origin.zrange(due, 0, -1, withscores=True)), time.monotonic()

        def looked_at():
            return sum(before[id] != score for id, score in origin.zrange(due, 0, -1, withscores=True))

        shop.worker("--processes", "1", "--queues", "urgent")
        shop.wait_for(lambda: looked_at() >= 200)
        assert looked_at() <= 100 * (time.monotonic() - started)

        home.client.config_set("maxmemory", 0)
        shop.wait_for(lambda: shop.status()["ready"] + shop.status()["waiting"] >= len(SUBSCRIBERS) * 601)
