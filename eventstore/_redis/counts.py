"""Running totals of events and jobs, which every process adds to."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from eventstore._jobs.counts import Amounts, Labels
from eventstore._redis.connection import Connection

MAX_SERIES_PER_CALL = 100
# A batch that is sent again after longer than this would count twice.
REMEMBER_SECONDS = 3600

_decode_amounts = msgspec.json.Decoder(Amounts).decode


class Counts(NamedTuple):
    published: dict[str, int]
    jobs: dict[Labels, Amounts]
    dead_set: dict[str, int]  # How many jobs have "died", and how many were "trimmed".


def add_counts(
    connection: Connection,
    process: str,
    number: int,
    batch: Mapping[Labels, Amounts],
    sample_every_ms: int = 0,
) -> tuple[int, bool]:
    """Returns Redis's time, and whether it is this caller's turn to take a sample."""
    encode = msgspec.json.encode
    pairs = [part for labels, sums in batch.items() for part in (b"jobs\t" + encode(labels), encode(sums))]
    now_ms, turn = connection.run(
        "counts_add", process, number, REMEMBER_SECONDS * 1000, sample_every_ms, *pairs
    )
    return now_ms, bool(turn)


def read_counts(connection: Connection) -> Counts:
    counts, cursor = Counts({}, {}, {"died": 0, "trimmed": 0}), b"0"
    while True:
        cursor, page = connection.command(b"HSCAN", connection.key("counts"), cursor, b"COUNT", 1000)
        for field, value in zip(page[::2], page[1::2], strict=True):
            kind, _, name = field.partition(b"\t")
            if kind == b"published":
                counts.published[name.decode()] = int(value)
            elif kind == b"jobs":
                counts.jobs[Labels(*msgspec.json.decode(name))] = _decode_amounts(value)
            elif kind.decode() in counts.dead_set:
                counts.dead_set[kind.decode()] = int(value)
        if cursor == b"0":
            return counts
