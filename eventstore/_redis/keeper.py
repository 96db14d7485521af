"""Renews leases, and ends those that nobody renews."""

import time
from collections.abc import Callable, Sequence

from eventstore._redis.connection import Connection
from eventstore._redis.lease import LIFETIME_MS, Lease

RENEW_EVERY = 1.0

# After an outage, a failover or a jump of Redis's clock, every lease looks expired. A live owner
# renews within this time, so only a lease that stays expired is ended.
_SECOND_LOOK = 2.5


class Keeper:
    def __init__(self, connection: Connection, clock: Callable[[], float] = time.monotonic) -> None:
        self._connection = connection
        self._clock = clock
        self._expired_since: dict[str, float] = {}

    def tick(self, own_leases: Sequence[str]) -> None:
        earlier, self._expired_since = self._expired_since, {}
        expired = self._connection.run("renew", LIFETIME_MS, *own_leases, repeatable=False)
        now = self._clock()
        seen = {id.decode(): earlier.get(id.decode(), now) for id in expired}
        for lease_id, since in seen.items():
            if now - since >= _SECOND_LOOK:
                Lease(self._connection, lease_id).release("expired")
        self._expired_since = seen
