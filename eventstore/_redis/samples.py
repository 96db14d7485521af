"""Samples of one server's queues and totals, over the last day."""

import msgspec

from eventstore._redis.connection import Connection
from eventstore._redis.counts import read_counts
from eventstore._redis.overview import overview

SAMPLE_EVERY_MS = 5_000
SPARSE_EVERY_MS = 120_000
# With the number of samples, this bounds the history's memory. The shallowest queues are left out.
_BYTES_FOR_QUEUES = 700


class StoredSample(msgspec.Struct, array_like=True):
    at_ms: int
    published: int
    handled: int
    failed: int
    queues: dict[str, tuple[int, int]]  # Ready jobs, and the lag in ms.


_decode = msgspec.json.Decoder(StoredSample).decode


def take_sample(connection: Connection) -> None:
    counted, counts = overview(connection), read_counts(connection)
    queues, room = {}, _BYTES_FOR_QUEUES
    for queue in sorted(counted.queues, key=lambda queue: -queue.ready):
        size = len(f'"{queue.name}":[{queue.ready},{queue.lag_ms}],')
        if queue.ready and size <= room:
            queues[queue.name], room = (queue.ready, queue.lag_ms), room - size
    handled, failed = (
        int(sum(amounts.get(name, 0) for amounts in counts.jobs.values())) for name in ("handled", "failed")
    )
    store_sample(
        connection, StoredSample(counted.now_ms, sum(counts.published.values()), handled, failed, queues)
    )


def store_sample(connection: Connection, sample: StoredSample) -> None:
    connection.run("samples_add", sample.at_ms, msgspec.json.encode(sample))


def read_samples(connection: Connection, span_ms: int) -> tuple[int, list[StoredSample]]:
    """Redis's time, and the samples, oldest first."""
    now_ms, sparse, recent = connection.run("samples_read", span_ms)
    return now_ms, [_decode(sample) for sample in sparse + recent]
