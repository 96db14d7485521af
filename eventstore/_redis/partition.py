"""Calls to one partition of a cluster: the keys under one hash tag, wherever their slot is."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from eventstore._redis.address import Address, is_cluster, parse_address
from eventstore._redis.cluster import tags
from eventstore._redis.connection import Assurance, Command, Connection, Moved, RedisTrouble
from eventstore._redis.primary import Primary
from eventstore._redis.sentinels import Place, Servers
from eventstore.errors import ConfigurationError

_REDIRECTION = re.compile(r"(MOVED|ASK|TRYAGAIN|CLUSTERDOWN) ")
_CHECK_AGAIN_AFTER = 10.0
_SLOW_FAILURE, _OUTAGE_LASTS = 0.4, 3.0
# Many times a timeout, or a publisher would spend most of its time finding out that a node is still silent.
_AVOID_FOR = 30.0
# A look at the replicas after every call would cost a primary a third as much again as a publish.
_LOOK_EVERY = 1.0


class _Redirected(Exception):
    """The node did not run the call, and this one or another may do so in a moment."""

    def __init__(self, kind: str, patience: float) -> None:
        self.kind, self.patience = kind, patience


class Partition(Connection):
    """It never follows ASK. While a slot moves, its keys are on two nodes, and a script needs them all.

    A script's one declared key never exists, so until the move is over both nodes refuse every script.
    """

    _unconfirmed = {
        "switching": "is failing over, and has not named the new primary yet",
        "lagging": "took the write, but a replica that could be promoted did not confirm it in time, so a "
        "failover could lose it. Mend that replica, or stop it",
    }

    def __init__(self, address: Address, namespace: str, number: int, count: "_Count") -> None:
        super().__init__(lambda: address, namespace)
        assert address.cluster
        self.partition, self.partitions, self._count = number, count.expected, count
        self._cluster = address.cluster
        self._avoid_until = 0.0

    @property
    def node(self) -> Place | None:
        return self._cluster.last_known(tags(self.partitions)[self.partition])

    def outage(self, since: float = 0) -> str | None:
        """Why a call to its node has just failed slowly, whichever partition made it."""
        since = max(since, time.monotonic() - _OUTAGE_LASTS)
        known = filter(None, map(self._cluster.outages.get, (None, self.node)))
        return next((why for at, why in known if at > since), None)

    @property
    def recent_failure(self) -> str | None:
        return super().recent_failure or (self.outage() if self._cluster.outages else None)

    @property
    def is_best_avoided(self) -> bool:
        """By what can go elsewhere, or be left to the workers."""
        now, outages = time.monotonic(), self._cluster.outages
        if outages and (node := self.node) and (outage := outages.get(node)) and now < outage[0] + _AVOID_FOR:
            return True
        return now < self._avoid_until or bool(self.recent_failure)

    def fails_with(self, other: "Partition") -> bool:
        """Whether it is pointless to try this one when that one has just failed."""
        return self._cluster.is_silent or self.node == other.node

    def _exchange(
        self, commands: Sequence[Command | bytes], blocks_for: float, assurance: Assurance
    ) -> list[Any]:
        started, pause = time.monotonic(), 0.005
        if not self._count.is_right:
            self._count.check()
            if outage := self.outage(since=started):
                self.last_failure = (time.monotonic(), outage)
                raise RedisTrouble(outage)
            started = time.monotonic()
        while True:
            try:
                replies = super()._exchange(commands, blocks_for, assurance)
            except _Redirected as redirected:
                if time.monotonic() > started + redirected.patience:
                    raise self._gave_up(redirected.kind) from None
            except Moved:
                raise  # Another thread's failure must not be put down to the new primary.
            except RedisTrouble:
                if self.last_failure[0] > started + blocks_for + _SLOW_FAILURE and self._primary:
                    self._cluster.outages[self._primary.place] = self.last_failure
                raise
            else:
                if assurance == "durable":  # A lesser call also works where a replica lags.
                    self._stop_avoiding(started)
                return replies
            assert self._primary
            if self._primary.place == self._primary.find():
                time.sleep(pause := min(2 * pause, 0.2))

    def _stop_avoiding(self, worked_at: float) -> None:
        self._avoid_until, outages = 0.0, self._cluster.outages
        if outages and (node := self.node) and outages.get(node, (0,))[0] < worked_at:
            outages.pop(node, None)

    def _refusal(self, socket: Any, error: Exception, *, maybe_applied: bool) -> Exception:
        # A script is always first among its commands, and any others are safe to repeat.
        if match := _REDIRECTION.match(str(error)):
            return _Redirected(match[1], socket.socket_timeout)
        return super()._refusal(socket, error, maybe_applied=maybe_applied)

    def _trouble(self, what: str, **options: Any) -> RedisTrouble:
        place = self._primary and self._primary.place
        return super()._trouble(f"(node {place}) {what}" if place else what, **options)

    def _gave_up(self, redirection: str) -> RedisTrouble:
        if redirection == "CLUSTERDOWN":
            trouble = super()._trouble(
                "is down, since some slots have no primary. See `redis-cli --cluster check`"
            )
            self._cluster.outages[None] = self.last_failure
            return trouble
        self._avoid_until = time.monotonic() + _AVOID_FOR
        return self._trouble(
            f"is moving the slot of partition {self.partition}, which waits until that is over. "
            "If the move was cut short, run `redis-cli --cluster fix`"
        )


class _Count:
    """Processes that differed on the number of partitions would not see each other's jobs."""

    def __init__(self, expected: int) -> None:
        self.expected = expected
        self.is_right = False
        self.home: Connection
        self._found = expected
        self._check_at = 0.0
        self._thread = threading.local()

    def check(self) -> None:
        """Every thread asks until one has an answer, or it would write before that."""
        if getattr(self._thread, "is_asking", False):
            return
        if time.monotonic() >= self._check_at:
            meta, self._thread.is_asking = self.home.key("meta"), True
            try:
                replies = self.home.send(
                    [("HSETNX", meta, "partitions", self.expected), ("HGET", meta, "partitions")]
                )
                self._found = int(replies[1])
                self.is_right = self._found == self.expected
            except RedisTrouble:
                pass  # The other partitions go on without the first.
            finally:
                self._thread.is_asking = False
            self._check_at = time.monotonic() + _CHECK_AGAIN_AFTER
        if self._found != self.expected:
            raise RedisTrouble(
                f"Redis at {self.home.label} has {self._found} partitions in this namespace, and not "
                f"{self.expected}. Put partitions={self._found} in the URL, or use another namespace."
            )


def connections_to(
    url: str | None, namespace: str, find_url: Callable[[], str] | None = None
) -> list[Connection]:
    """One for each partition of a cluster, with its home first. Otherwise one, which asks `find_url`."""
    if not (url and is_cluster(url)):
        return [Connection.to_url(find_url or str(url).__str__, namespace)]
    if "{" in namespace:
        raise ConfigurationError(
            f'The namespace "{namespace}" would keep every job on one node. Take out its braces.'
        )
    address = parse_address(url)
    assert address.cluster
    servers, count = Servers(address.new_connection), _Count(address.cluster.partitions)
    partitions: list[Connection] = [
        Partition(
            address._replace(primary=Primary(partial(address.cluster.opinions, tag), servers, _LOOK_EVERY)),
            f"{namespace}:{{{tag}}}",
            number,
            count,
        )
        for number, tag in enumerate(tags(count.expected))
    ]
    count.home = partitions[0]
    return partitions
