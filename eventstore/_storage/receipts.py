"""Receipts for outbox rows. `enqueue` writes one with a row's jobs, and ignores a row that has one."""

from collections.abc import Collection

from eventstore._storage.link import Link

# A publisher, or a relay on SQLite, may still be on its way with a row that has just been deleted.
LINGER_MS = 30_000
_ORPHAN_MS = 86_400_000


def retire(link: Link, row_ids: Collection[str]) -> None:
    """For rows that have been deleted."""
    if row_ids:
        link.run("receipts_retire", LINGER_MS, *row_ids)


def drop_orphans(link: Link) -> None:
    """Call it only when the outbox has been emptied, since an old row may otherwise need its receipt."""
    link.run("receipts_drop", _ORPHAN_MS)
