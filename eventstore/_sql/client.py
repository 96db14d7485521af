"""Takes jobs to the engine, straight from a publish or from outbox rows, with the database's position."""

from collections.abc import Callable

import msgspec

from eventstore._jobs.engine import Engine
from eventstore._jobs.plans import Plan
from eventstore._sql.rows import mark_of


class Client:
    def __init__(
        self, engine: Callable[[], Engine], write_position: Callable[[], str | None], namespace: str
    ) -> None:
        self.engine = engine
        self.mark = mark_of(namespace)
        self.replica_readers: set[str] = set()
        self._write_position = write_position

    def send(self, plan: Plan, asked_at: float | None = None) -> None:
        """Raises `PublishError`."""
        engine = self.engine()
        if self.replica_readers and not engine.is_inline:
            readers = [job for job in plan.jobs if job.header.worker in self.replica_readers]
            if readers and (position := self._write_position()):
                for job in readers:
                    job.header = msgspec.structs.replace(job.header, write_position=position)
        engine.store(plan, asked_at)
