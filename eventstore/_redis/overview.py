"""A count of everything on one server."""

from typing import Any, NamedTuple

from eventstore._redis.connection import Connection
from eventstore._support import json


class QueueCount(NamedTuple):
    name: str
    ready: int
    suspects: int
    lag_ms: int
    parked: int


class ProcessCount(NamedTuple):
    id: str
    description: dict[str, Any]
    held: int
    alive: bool

    @property
    def queues(self) -> list[str]:
        return list(self.description.get("queues", ()))


class Overview(NamedTuple):
    now_ms: int
    scheduled: int
    dead: int
    next_due_ms: int | None
    queues: list[QueueCount]
    processes: list[ProcessCount]


def overview(connection: Connection) -> Overview:
    now, scheduled, dead, next_due, queues, processes = connection.run("overview")
    return Overview(
        now,
        scheduled,
        dead,
        next_due if next_due >= 0 else None,
        sorted(
            QueueCount(name.decode(), ready, suspects, max(now - at, 0), parked)
            for name, ready, suspects, at, parked in queues
        ),
        [
            ProcessCount(id.decode(), json.decode(text), held, expiry > now)
            for id, text, held, expiry in processes
        ],
    )
