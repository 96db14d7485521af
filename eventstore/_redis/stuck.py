"""A stuck job, as its process lists it under "stuck" in the description that goes with its lease."""

import msgspec

from eventstore._redis.overview import ProcessCount


class StuckJob(msgspec.Struct):
    id: str
    worker: str
    started_ms: int
    stack: list[str]


def stuck_jobs(process: ProcessCount) -> list[StuckJob]:
    return msgspec.convert(process.description.get("stuck", []), list[StuckJob])
