"""URLs and clusters that are not as they should be."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from eventstore import ApplicationWorker, ConfigurationError, EventStore, PublishError
from tests.support.cluster import RedisCluster
from tests.support.projects import ROOT
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import wait_for


class Export(ApplicationWorker):
    def perform(self):
        pass


def refusal(unconfigured, url):
    unconfigured.keep()
    EventStore.configure([], url=url)
    with pytest.raises(PublishError, match="Nothing was queued") as raised:
        Export.perform_async()
    return str(raised.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "redis+cluster://host?partitions=0"}, "partitions must be a number from 1 to 256"),
        ({"url": "redis+cluster://host/3"}, "The Redis URL cannot be read"),
        ({"url": "rediss+cluster://host", "namespace": "{es}"}, "Take out its braces"),
        ({"url": "redis://host", "previous_url": "redis://other"}, "from a single Redis to a cluster"),
    ],
)
def test_configure_refuses(unconfigured, options, message):
    with pytest.raises(ConfigurationError, match=message):
        EventStore.configure([], **options)


def test_another_number_of_partitions_is_refused(unconfigured, cluster, cli):
    os.environ["EVENTSTORE_URL"] = f"{cluster.url}?partitions=6"
    cli("status")

    assert "Put partitions=6 in the URL" in refusal(unconfigured, cluster.url)


def test_a_cluster_under_a_plain_url(unconfigured, cluster):
    assert "start the URL with redis+cluster://" in refusal(unconfigured, cluster.nodes[0].url)


def test_a_single_redis_under_a_cluster_url(unconfigured):
    with RedisServer(tcp=True) as server:
        assert "take +cluster out of the URL" in refusal(
            unconfigured, server.url.replace(":", "+cluster:", 1)
        )


def test_a_wrong_password_is_named_and_not_shown(unconfigured):
    with RedisServer(tcp=True, requirepass="right") as server:
        message = refusal(unconfigured, f"redis+cluster://:hunter2@127.0.0.1:{server.port}")

    assert "Correct the user and password" in message
    assert "hunter2" not in message


def test_one_node_of_the_url_is_enough(unconfigured, cluster):
    unconfigured.keep()
    EventStore.configure([], url=cluster.url.replace("//", f"//127.0.0.1:{free_port()},"))

    assert EventStore.job(Export.perform_async()).state == "ready"


def test_a_slot_move_that_was_cut_short_is_named(shop_on):
    with RedisCluster(2) as cluster:
        shop = shop_on(f"{cluster.url}?partitions=1")
        shop.python("Plain.perform_async(1)")
        source, target = cluster.primaries
        source.cluster("SETSLOT", *cluster.slots_in_use(source), "MIGRATING", target.id)
        shop.env["EVENTSTORE_URL"] += "&socket_timeout=0.5"

        assert "redis-cli --cluster fix" in shop.ask("status", exits=1).stderr


def test_the_documented_acl_rules_are_enough(shop_on):
    usual = re.search(r"-@all\n(.*?)```", (ROOT / "docs/operate/managed-redis.md").read_text(), re.DOTALL)[1]
    more = re.search(r"&eventstore.*", (ROOT / "docs/operate/cluster.md").read_text())[0]
    with RedisCluster(1) as cluster:
        client = cluster.nodes[0].client
        client.execute_command(
            "ACL", "SETUSER", *f"app on >secret ~eventstore:* -@all {usual} {more}".split()
        )
        shop = shop_on(cluster.url.replace("//", "//app:secret@"))
        shop.worker("--processes", "1")
        shop.wait_for(lambda: len(client.execute_command("PUBSUB", "SHARDCHANNELS")) == 12)
        shop.python("EventStore.publish(placed(1))")
        shop.wait_for_records(4)

        # redis-py's client names itself, and the worker asks about persistence. Both do without.
        assert {each["object"].partition("|")[0] for each in client.acl_log()} <= {"client", "config"}


def test_no_thread_slips_past_the_check_of_the_partitions(unconfigured, cluster, cli):
    os.environ["EVENTSTORE_URL"] = f"{cluster.url}?partitions=4"
    cli("status")
    unconfigured.keep()
    EventStore.configure([], url=cluster.url)
    together = threading.Barrier(8)

    with ThreadPoolExecutor(8, initializer=together.wait) as pool:
        calls = [pool.submit(Export.perform_in, 60) for _ in range(8)]

    assert all("Put partitions=4 in the URL" in str(call.exception()) for call in calls)


@pytest.mark.thorough
def test_threads_that_start_together_read_the_slots_once(unconfigured, cluster):
    def readings():
        stats = (node.client.info("commandstats") for node in cluster.nodes)
        return sum(each.get("cmdstat_cluster|slots", {"calls": 0})["calls"] for each in stats)

    unconfigured.keep()
    EventStore.configure([], url=cluster.url)
    before, together = readings(), threading.Barrier(40)

    with ThreadPoolExecutor(40, initializer=together.wait) as pool:
        list(pool.map(lambda _: Export.perform_in(60), range(40)))

    assert readings() - before < 20  # A slow machine reads them again as they grow old.


@pytest.mark.thorough
def test_no_publish_succeeds_that_dies_with_its_primary(unconfigured):
    with RedisCluster(replicas=True, cluster_node_timeout=60_000) as cluster, ThreadPoolExecutor() as pool:
        unconfigured.keep()
        EventStore.configure([], url=f"{cluster.url}?partitions=1&socket_timeout=5")
        Export.perform_async()
        [primary] = [node for node in cluster.primaries if node.client.dbsize()]
        replica = cluster.replica_of(primary)
        replica.client.client_pause(100_000, all=False)

        def has_answered():
            return primary.count_jobs() == 2 and not primary.client.info("clients")["blocked_clients"]

        publish = pool.submit(Export.perform_async)
        wait_for(has_answered)
        primary.kill()

        with pytest.raises(PublishError, match="outcome is unknown"):
            publish.result()


def test_an_unconfirmed_publish_fails_when_its_primary_no_longer_tells_how_far_it_is(unconfigured):
    """As one that dies right after the write. Refusing INFO has that effect at a moment of our choice."""
    with RedisCluster(1, replicas=True, cluster_node_timeout=60_000) as cluster:
        unconfigured.keep()
        EventStore.configure([], url=f"{cluster.url}?partitions=1")
        Export.perform_async()
        [primary] = cluster.primaries
        cluster.replica_of(primary).client.client_pause(100_000, all=False)
        primary.client.execute_command("ACL", "SETUSER", "default", "-info")

        with pytest.raises(PublishError, match="outcome is unknown"):
            Export.perform_async()
