"""Places in the dead set, newest first."""

from bisect import bisect_left
from typing import NamedTuple

from eventstore._redis.connection import Connection


class Position(NamedTuple):
    """Sorts as the dead set does, and still marks a place once its job has left."""

    died_ms: int
    id: str


def newest_before(connection: Connection, before: Position | None, count: int) -> list[Position]:
    key = connection.key("dead")
    if before is None:
        flat = connection.command("ZREVRANGE", key, 0, count - 1, "WITHSCORES")
    elif end := _rank_of(connection, before):
        flat = connection.command("ZRANGE", key, max(end - count, 0), end - 1, "WITHSCORES")
    else:
        return []
    pairs = zip(flat[::2], flat[1::2], strict=True)
    found = [Position(int(float(died)), id.decode(errors="replace")) for id, died in pairs]
    # Ranks shift if jobs leave between the calls.
    return sorted((each for each in found if before is None or each < before), reverse=True)


def _rank_of(connection: Connection, position: Position) -> int:
    """Any number of jobs may die in one millisecond, so this bisects them."""
    key = connection.key("dead")
    low, high = connection.send(
        [("ZCOUNT", key, "-inf", f"({position.died_ms}"), ("ZCOUNT", key, "-inf", position.died_ms)]
    )

    def id_at(rank: int) -> bytes:
        return b"".join(connection.command("ZRANGE", key, rank, rank)) or b"\xff"

    return bisect_left(range(high), position.id.encode(), low, key=id_at)
