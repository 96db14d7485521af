"""The three kinds of shard. Each knows its servers, and the two with replicas know when they have healed."""

import random
from contextlib import ExitStack, suppress

import redis

from tests.support import sentinel
from tests.support.cluster import RedisCluster
from tests.support.servers import RedisServer
from tests.support.waiting import wait_for

PATIENCE = 120
_DOWN_AFTER_MS = 3_000
# A primary that was killed comes back with its old data, and believes that it is still the primary.
# Linux shares the CPU among sessions. In one session, eleven servers would get as much as one worker process.
_REPLICATED = {"appendonly": "yes", "appendfsync": "no", "own_session": True}


class Shard(ExitStack):
    def __init__(self, name, seed, folder):
        super().__init__()
        self.name, self.folder = name, folder
        self.chance = random.Random(seed)
        self.networks = []


class Single(Shard):
    targets = "servers"

    def start(self, **options):
        options = {"appendonly": "yes", "appendfsync": "always"} | options
        self.server = self.enter_context(RedisServer(tcp=True, **options))
        self.servers = self.primaries = [self.server]
        self.url = self.server.url


class BehindSentinel(Shard):
    targets = "sentinels"

    def start(self, **options):
        group = self.enter_context(
            sentinel.replicated(sentinels=3, down_after_ms=_DOWN_AFTER_MS, **_REPLICATED | options)
        )
        self.servers, self._sentinels = [group.primary, *group.replicas], group.sentinels
        self.url = group.url(with_an_absent_one=False)
        for each in self._sentinels:
            each.client.execute_command("SENTINEL", "SET", "jobs", "quorum", 2, "failover-timeout", 5_000)
        self.wait_until_whole()

    @property
    def primaries(self):
        port = self._sentinels[0].primary_port()  # Once, since a failover could change the answer.
        return [server for server in self.servers if server.port == port]

    def replica_of(self, primary):
        return next(server for server in self.servers if server is not primary)

    def ask_to_promote(self, replica):
        with suppress(redis.ResponseError):  # One is under way, or it has yet to hear from the replica.
            self._sentinels[0].client.execute_command("SENTINEL", "FAILOVER", "jobs")

    def wait_until_whole(self):
        def is_whole():
            [primary] = self.primaries
            return self.replica_of(primary).client.info("replication").get(
                "master_link_status"
            ) == "up" and all(each.is_content_with(primary, others=2) for each in self._sentinels)

        wait_for(is_whole, "the Sentinels to agree", timeout=PATIENCE, pause=0.2)


class Cluster(Shard):
    targets = "clusters"

    def start(self, **options):
        options = _REPLICATED | {"cluster_node_timeout": _DOWN_AFTER_MS} | options
        self.cluster = self.enter_context(RedisCluster(replicas=True, **options))
        self.servers, self.url = self.cluster.nodes, self.cluster.url
        # A process that starts while one node is down needs another.
        self.url += "".join(f",127.0.0.1:{node.port}" for node in self.servers[1:3])
        self.replica_of, self.wait_until_whole = self.cluster.replica_of, self.cluster.wait_until_whole

    @property
    def primaries(self):
        return self.cluster.primaries

    def ask_to_promote(self, replica):
        with suppress(redis.ResponseError):  # It has just become the primary.
            replica.cluster("FAILOVER")

    def grow(self):
        """Returns a new primary, which has a replica and a slot with no keys."""
        donor = self.primaries[0]
        primary = self.cluster.add_primary()
        ranges = (each for each in donor.cluster("SLOTS") if each[2][1] == donor.port)
        self.cluster.move_slot(max(high for low, high, *_ in ranges if high - low > 100), donor, primary)
        replica = self.cluster.add_primary()
        replica.cluster("REPLICATE", primary.id)
        for network in self.networks:
            network.reach(primary)
            network.reach(replica)
        self.wait_until_whole()
        return primary
