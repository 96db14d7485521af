"""Reading and emptying the keys of Dramatiq's own Redis broker."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec

from eventstore._redis.connection import Connection

_BATCH_ENTRIES = 200
_BATCH_BYTES = 2_000_000
_HEARTBEATS = "__heartbeats__"
_UNACKED = re.compile(r"__acks__\.([^.]+)\.(.+)")
# Claims are made as by one more Dramatiq worker, so Dramatiq takes them back if the move is abandoned.
_CLAIMANT = "eventstore-import"


class Pile(NamedTuple):
    """One list or set of message ids."""

    kind: Literal["unacked", "queued", "dead"]
    queue: str  # With its .DQ or .XQ.
    worker: str = ""


class StoredMessage(NamedTuple):
    id: bytes
    message: bytes | None
    died_ms: int


class ExternalQueues:
    def __init__(self, connection: Connection, namespace: str, worker_timeout_ms: int) -> None:
        self.piles: list[Pile] = []
        self._connection = connection
        self._prefix = f"{namespace}:"
        self._worker_timeout_ms = worker_timeout_ms

    def scan(self) -> None:
        """Adds to `piles`. A queue stays known, since its keys vanish whenever it is empty."""
        names = set(self._key_names())
        # Such as "dramatiq:staging" under "dramatiq", which is another application's.
        nested = tuple(name.removesuffix(_HEARTBEATS) for name in names if name.endswith(f":{_HEARTBEATS}"))
        unacked, others = [], {pile for pile in self.piles if pile.kind != "unacked"}
        for name in names:
            if name.startswith(nested):
                continue
            if held := _UNACKED.fullmatch(name):
                if held[1] != _CLAIMANT:
                    unacked.append(Pile("unacked", held[2], held[1]))
            elif name.endswith(".msgs") and self._connection.command("TYPE", self._prefix + name) == b"hash":
                queue = name.removesuffix(".msgs")
                others.add(Pile("dead" if queue.endswith(".XQ") else "queued", queue))
        self.piles = sorted(unacked) + sorted(others)

    def take(self, pile: Pile) -> list[StoredMessage]:
        """A batch, which stays in Dramatiq's keys until `remove`."""
        limits = (self._worker_timeout_ms, _BATCH_ENTRIES, _BATCH_BYTES)
        return [
            StoredMessage(*row)
            for row in self._connection.run("external_take", self._prefix, _CLAIMANT, *pile, *limits)
        ]

    def receipt(self, pile: Pile, entries: Sequence[StoredMessage]) -> bytes:
        return msgspec.msgpack.encode((pile.kind, pile.queue, *(entry.id for entry in entries)))

    def remove(self, receipt: bytes) -> None:
        self._connection.run("external_remove", self._prefix, _CLAIMANT, *msgspec.msgpack.decode(receipt))

    def count(self) -> int:
        keys = {f"{self._prefix}{pile.queue}.msgs" for pile in self.piles}
        return sum(self._connection.send([("HLEN", key) for key in keys])) if keys else 0

    def _key_names(self) -> Iterator[str]:
        pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", self._prefix) + "*"
        cursor = b"0"
        while True:
            cursor, keys = self._connection.command("SCAN", cursor, "MATCH", pattern, "COUNT", 1000)
            yield from (key.decode(errors="replace").removeprefix(self._prefix) for key in keys)
            if cursor == b"0":
                return
