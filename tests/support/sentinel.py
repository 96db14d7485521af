"""A primary, its replicas and their Sentinels, all with passwords and on loopback ports of their own."""

import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import redis

from tests.support.servers import RedisServer, free_port, server_program
from tests.support.waiting import wait_for

PASSWORD, SENTINEL_PASSWORD = "data-hunter2", "sentinel-hunter2"
OPTIONS = {"tcp": True, "requirepass": PASSWORD, "masterauth": PASSWORD, "repl_diskless_sync_delay": 0}


class Sentinel:
    def __init__(self, primary, down_after_ms):
        self.port = free_port()
        self.client = redis.Redis("127.0.0.1", self.port, password=SENTINEL_PASSWORD, protocol=2, retry=None)
        settings = primary.folder / f"sentinel-{self.port}.conf"
        settings.write_text(f"""
            bind 127.0.0.1
            port {self.port}
            requirepass {SENTINEL_PASSWORD}
            sentinel monitor jobs 127.0.0.1 {primary.port} 1
            sentinel auth-pass jobs {PASSWORD}
            sentinel down-after-milliseconds jobs {down_after_ms}
        """)
        command = [server_program(), settings, "--sentinel"]
        self.process = subprocess.Popen(command, cwd=primary.folder, stdout=subprocess.DEVNULL)

    def wait_for_replicas(self, count):
        def knows_them():
            with suppress(redis.ConnectionError):
                replicas = self.client.sentinel_slaves("jobs")
                return sum(each["master-link-status"] == "ok" for each in replicas) == count

        wait_for(knows_them, "Sentinel to find the replicas")

    def primary_port(self):
        return int(self.client.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "jobs")[1])

    def is_content_with(self, primary, *, others):
        """It names that primary, knows the other Sentinels, and could promote each replica."""
        state, replicas = self.client.sentinel_master("jobs"), self.client.sentinel_slaves("jobs")
        views = {(each["flags"], each["master-link-status"], each["master-port"]) for each in replicas}
        seen = state["port"], state["flags"], state["num-other-sentinels"], views
        return seen == (primary.port, "master", others, {("slave", "ok", primary.port)})

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()


@dataclass
class Replicated:
    primary: RedisServer
    replicas: list[RedisServer]
    sentinels: list[Sentinel]

    def url(self, sentinels=None, user="", *, with_an_absent_one=True):
        ports = [free_port()] * with_an_absent_one + [each.port for each in sentinels or self.sentinels]
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
        return f"redis+sentinel://{user}:{PASSWORD}@{hosts}/jobs?sentinel_password={SENTINEL_PASSWORD}"

    def fail_over(self):
        """The last Sentinel leads it. Returns the new primary, as soon as that Sentinel names it."""
        leader = self.sentinels[-1]
        leader.client.execute_command("SENTINEL", "FAILOVER", "jobs")
        wait_for(lambda: leader.primary_port() != self.primary.port, "Sentinel to name a new primary")
        port = leader.primary_port()
        return next(each for each in self.replicas if each.port == port)


@contextmanager
def replicated(replicas=1, sentinels=1, down_after_ms=60_000, **options):
    with ExitStack() as stack:
        primary, *others = (
            stack.enter_context(RedisServer(**OPTIONS | options)) for _ in range(replicas + 1)
        )
        for replica in others:
            replica.client.replicaof("127.0.0.1", primary.port)
        wait_for(
            lambda: all(each.client.info()["master_link_status"] == "up" for each in others), "replication"
        )
        group = Replicated(primary, others, [])
        for _ in range(sentinels):
            group.sentinels.append(Sentinel(primary, down_after_ms))
            stack.callback(group.sentinels[-1].kill)
        for sentinel in group.sentinels:
            sentinel.wait_for_replicas(replicas)
        yield group
