"""How `eventstore worker` is to run."""

from collections.abc import Collection, Sequence

import msgspec


class WorkerOptions(msgspec.Struct, frozen=True):
    app: str
    queues: Sequence[str] = ()
    processes: int = 1
    threads: int = 8
    tasks: int = 1_000
    shutdown_timeout: float = 25
    max_jobs: int | None = None
    max_memory_mb: int | None = None
    unresponsive_after: float = 300
    stuck_after: float = 30
    log_format: str | None = None
    log_level: str | None = None
    log_payloads: bool = False
    only_suspects: bool = False


def expand_queues(asked: Sequence[str], declared: Collection[str]) -> list[str]:
    """A namespace stands for every queue in it."""
    queues: set[str] = set() if asked else set(declared)
    for name in asked:
        queues |= {queue for queue in declared if queue == name or queue.startswith(f"{name}:")} or {name}
    return sorted(queues)
