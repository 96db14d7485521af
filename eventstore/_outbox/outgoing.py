"""The rows of one outermost transaction: numbered as they are written, and sent after its commit."""

import logging
import time
from collections.abc import Sequence

from eventstore._outbox.courier import Courier
from eventstore._outbox.rows import FORMAT, Row, jobs_of, now_ms
from eventstore._storage.ids import new_id_stem
from eventstore._storage.receipts import LINGER_MS
from eventstore._storage.records import NewJob
from eventstore.errors import PublishError

logger = logging.getLogger("eventstore.outbox")

_FRESH_SECONDS = LINGER_MS / 3_000


class Outgoing:
    def __init__(self, courier: Courier) -> None:
        self.stem = new_id_stem()
        self.id = self.stem + courier.mark
        self._courier = courier
        self._count = 0
        self._left_to_relay: set[str] = set()

    def rows(self, payloads: Sequence[bytes]) -> list[Row]:
        first, self._count = self._count, self._count + len(payloads)
        return [
            Row(f"{self.stem}{number:09d}", self.id, FORMAT, now_ms(), len(payload), payload)
            for number, payload in enumerate(payloads, first)
        ]

    def send(self, rows: Sequence[Row], seen_at: float) -> None:
        """Call it after the commit, with the rows in order, at once or a few at a time. It never raises.

        `seen_at` is a time at which no relay had deleted them.
        """
        courier = self._courier
        if not courier.links:
            return  # Another broker keeps no receipts, so the relay would send the rows again.
        try:
            for shard, jobs in courier.by_shard(job for row in rows for job in jobs_of(row)).items():
                # After a stall, a relay may have sent the rows, and their receipts may be gone.
                if time.time() - seen_at > _FRESH_SECONDS:
                    self._left_to_relay.add(shard)
                # Once one row has missed a shard, the later ones must not overtake it.
                if shard in self._left_to_relay or courier.has_just_failed(shard) or not self._sent(jobs):
                    self._left_to_relay.add(shard)
        except Exception:
            self._left_to_relay.update(courier.links)
            logger.exception("Sending after a commit failed. The relay will send the rows.")

    def _sent(self, jobs: Sequence[NewJob]) -> bool:
        try:
            self._courier.send(jobs)
        except PublishError as error:
            logger.warning("Committed rows are left for `eventstore relay` or a worker. %s", error)
            return False
        return True
