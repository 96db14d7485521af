"""The same storage on fakeredis, inside this process."""

import time
from typing import Any

from fakeredis import FakeRedisConnection, FakeServer

from eventstore._redis.address import Address
from eventstore._redis.connection import Connection


def in_memory_connection(*, stop_the_clock: bool = False) -> Connection:
    server, now = FakeServer(), [b"%d" % part for part in divmod(int(time.time() * 1e6), 10**6)]

    class Fake(FakeRedisConnection):
        def _connect(self) -> Any:
            socket: Any = super()._connect()
            if stop_the_clock:
                socket.time = lambda: now  # fakeredis finds the TIME command by this name.
            return socket

    address = Address("fakeredis", lambda: Fake(server=server, protocol=2))
    return Connection(lambda: address, "eventstore")


def advance_clock(connection: Connection, milliseconds: int) -> None:
    """Moves the clock of every script that uses this namespace. For tests."""
    connection.command("HINCRBY", connection.key("meta"), "clock_offset", milliseconds)
