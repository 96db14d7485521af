"""What every integration's inbox shares.

The table `eventstore_inbox` has `key` (64 characters, the primary key), `worker` (text) and `handled_ms`
(64 bits, indexed). In the handler's transaction, ask `is_new` before anything else.
"""

import hashlib
import logging
import time
from collections.abc import Callable

from eventstore._execution.chain import Call
from eventstore._sql.rows import now_ms
from eventstore._support import json

logger = logging.getLogger("eventstore.job")

PRUNE_AT_ONCE = 1_000
_PRUNE_EVERY = 60.0


def is_new(call: Call, insert: Callable[[list[str]], int]) -> bool:
    """Records the event that a subscriber is handling, and says whether to run the handler.

    `insert(keys)` adds the records that are missing, and says how many those were. It waits for a
    transaction that is adding one now.
    """
    event, forced_by = call.job.args[0], call.header.forced_by
    # Under every name, since a release that knows only an older one may get the event too.
    names = dict.fromkeys(call.spec.names)
    keys = [_key(name, event.source, event.id) for name in names]
    new = insert(keys) == len(keys)
    if forced_by:
        new = insert([_key(forced_by, event.source, event.id)]) == 1
    if not new:
        logger.info("%s job %s skips an event that is in its inbox.", call.spec.name, call.job.id)
    return new


def _key(*parts: str) -> str:
    return hashlib.sha256(json.encode(parts)).hexdigest()


class Pruning:
    """Paces the deleting of old records, which workers do between jobs, so that it needs no relay."""

    def __init__(self, keep_ms: int) -> None:
        self._keep_ms = keep_ms
        self._next = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def run(self, delete_before: Callable[[int], int]) -> None:
        """`delete_before(handled_ms)` deletes up to `PRUNE_AT_ONCE` older records, and says how many."""
        self._next = time.monotonic() + _PRUNE_EVERY
        if delete_before(now_ms() - self._keep_ms) >= PRUNE_AT_ONCE:
            self._next = 0.0
