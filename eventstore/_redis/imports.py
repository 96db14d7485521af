"""Writes jobs that come from elsewhere, once each, however imports overlap or are cut short.

A batch is written with a receipt, and nobody reads the source again until the receipt's entries are
removed from it. Each write also advances a turn, so a batch that was read before another's write is refused.
"""

from collections.abc import Callable, Sequence

import msgspec

from eventstore._jobs.plans import Entry, NewJob
from eventstore._redis.connection import REPLICA_WAIT_MS, Connection, RedisTrouble
from eventstore._support import json

Remove = Callable[[bytes], None]


class ImportLedger:
    def __init__(self, connection: Connection, source_name: str, replicas: int) -> None:
        self._connection = connection
        self._fields = (f"import_turn:{source_name}", f"import_receipt:{source_name}")
        self._replicas = replicas

    def begin(self, remove: Remove) -> int:
        """Completes a batch that was written but perhaps not removed. Returns the turn to write with."""
        turn, receipt = self._connection.command("HMGET", self._connection.key("meta"), *self._fields)
        if receipt:
            self._complete(int(turn), receipt, remove)
        return int(turn or 0)

    def write(self, turn: int, entries: Sequence[Entry], receipt: bytes, remove: Remove) -> list[NewJob]:
        """Each entry has one job. Returns those that were added: none, if another import has had the turn."""
        plan = [
            (
                job.id,
                msgspec.structs.replace(job.header, compressed=entry.body.compressed),
                job.due_ms,
                job.failure.for_lua() if job.failure else False,
            )
            for entry in entries
            for job in entry.jobs
        ]
        bodies = (entry.body.stored for entry in entries)
        added = self._connection.run("import_jobs", *self._fields, turn, receipt, json.encode(plan), *bodies)
        if added is None:
            return []
        self._complete(turn + 1, receipt, remove)
        return [entries[number - 1].jobs[0] for number in added]

    def _complete(self, turn: int, receipt: bytes, remove: Remove) -> None:
        if self._replicas or self._connection.primary:
            # WAIT covers only its own connection's writes, and so everything before this one.
            touch = ("HINCRBY", self._connection.key("meta"), self._fields[0], 0)
            wait = [("WAIT", self._replicas, REPLICA_WAIT_MS)] if self._replicas else []
            # Not again after a failover: the new primary may lack the batch.
            confirmed = self._connection.send([touch, *wait], repeatable=False, assurance="durable")[-1]
            if wait and confirmed < self._replicas:
                raise RedisTrouble(
                    f"Only {confirmed} of {self._replicas} replicas confirmed the imported jobs in time, "
                    "so Dramatiq's copies were kept. Run the import again."
                )
        remove(receipt)
        self._connection.run("import_done", *self._fields, turn)
