"""A Redis Cluster of the tests' own, on loopback."""

import random
import socket
from contextlib import ExitStack, suppress

import redis
from redis.crc import key_slot

from tests.support.servers import RedisServer
from tests.support.waiting import wait_for

SLOTS = 16384


def _unused_port():
    """Below the range that the system gives to outgoing connections, of which a cluster makes many."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(12_000, 32_000)))
            return probe.getsockname()[1]


class Node(RedisServer):
    def __init__(self, **options):
        port, self.bus_port = _unused_port(), _unused_port()
        usual = {"cluster_node_timeout": 5_000, "repl_diskless_sync_delay": 0, "repl_ping_replica_period": 1}
        super().__init__(**usual | options, port=port, cluster_enabled="yes", cluster_port=self.bus_port)
        self.port, self.url = port, f"redis://127.0.0.1:{port}/0"

    def cluster(self, *arguments):
        return self.client.execute_command("CLUSTER", *arguments)

    def count_jobs(self):
        return sum(map(self.client.hlen, self.client.keys("eventstore:*:jobs")))

    @property
    def id(self):
        return self.cluster("MYID").decode()

    @property
    def is_up(self):
        return self.process.poll() is None

    @property
    def is_primary(self):
        return self.is_up and self.client.info("replication")["role"] == "master"


class RedisCluster:
    """With `replicas`, each primary has one. `options` are as for `RedisServer`."""

    def __init__(self, primaries=3, *, replicas=False, **options):
        self.nodes, self._stack = [], ExitStack()
        self._shape, self._options = (primaries, replicas), options

    def __enter__(self):
        with RedisServer() as probe:
            if probe.major_version < 7:
                import pytest  # Not at the top, since the benchmarks do without it.

                pytest.skip("A cluster needs Redis 7 or later.")
        with ExitStack() as on_failure:
            on_failure.push(self._stack)
            self._form(*self._shape)
            on_failure.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def _form(self, count, with_replicas):
        primaries = [self._start() for _ in range(count)]
        for index, node in enumerate(primaries):
            node.cluster("SET-CONFIG-EPOCH", index + 1)
            node.cluster("ADDSLOTSRANGE", index * SLOTS // count, (index + 1) * SLOTS // count - 1)
        replicas = [self._start() for _ in primaries if with_replicas]
        self._meet()
        for replica, primary in zip(replicas, primaries, strict=False):
            replica.cluster("REPLICATE", primary.id)
        self.url = f"redis+cluster://127.0.0.1:{self.nodes[0].port}"
        self.wait_until_whole()

    def _start(self):
        self.nodes.append(self._stack.enter_context(Node(**self._options)))
        return self.nodes[-1]

    def _meet(self):
        for index, node in enumerate(self.nodes):
            for other in self.nodes[:index]:
                node.cluster("MEET", "127.0.0.1", other.port, other.bus_port)

        def all_know_all():
            tables = [node.cluster("NODES") for node in self.nodes]
            return all(table.count(b"\n") == len(tables) and b"handshake" not in table for table in tables)

        wait_for(all_know_all, "the nodes to meet")

    def wait_until_whole(self):
        """Every node that is up agrees on every slot, and lists each replica."""

        def is_whole():
            up = [node for node in self.nodes if node.is_up]
            maps = [
                sorted(
                    (low, high, *(each[1] for each in nodes)) for low, high, *nodes in node.cluster("SLOTS")
                )
                for node in up
            ]
            listed = {port for _, _, *ports in maps[0] for port in ports}
            return (
                all(each == maps[0] for each in maps)
                and all(node.is_primary or node.port in listed for node in up)
                and all(node.client.info("replication").get("master_link_status") != "down" for node in up)
                and all(b"cluster_state:ok" in node.cluster("INFO") for node in up)
            )

        def has_loaded_and_is_whole():
            with suppress(redis.BusyLoadingError):  # A node that has come back takes its primary's data.
                return is_whole()

        wait_for(has_loaded_and_is_whole, "the cluster to be whole", timeout=60, pause=0.05)

    def add_primary(self):
        node = self._start()
        self._meet()
        self.wait_until_whole()
        return node

    @property
    def primaries(self):
        return [node for node in self.nodes if node.is_primary]

    def replica_of(self, primary):
        up = (node for node in self.nodes if node.is_up)
        return next(node for node in up if node.client.info("replication").get("master_port") == primary.port)

    def flush(self):
        for node in self.primaries:
            node.client.flushall()

    def all_keys(self):
        return [key for node in self.primaries for key in node.client.scan_iter(count=1_000)]

    def slots_in_use(self, node):
        return sorted({key_slot(key) for key in node.client.scan_iter(count=1_000)})

    def move_slot(self, slot, source, target, halfway=lambda: None, *, replace=False):
        """As `redis-cli --cluster reshard` does, a key at a time. `halfway` is called after the first."""
        target.cluster("SETSLOT", slot, "IMPORTING", source.id)
        source.cluster("SETSLOT", slot, "MIGRATING", target.id)
        while keys := source.cluster("GETKEYSINSLOT", slot, 1):
            source.client.migrate(
                "127.0.0.1",
                target.port,
                keys,
                0,
                10_000,
                replace=replace,
                auth=self._options.get("requirepass"),
            )
            halfway, _ = lambda: None, halfway()
        for node in dict.fromkeys([target, source, *self.primaries]):
            with suppress(redis.ResponseError):  # A node that has lost its last slot has become a replica.
                node.cluster("SETSLOT", slot, "NODE", target.id)
