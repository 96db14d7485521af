"""A publish whose jobs belong to several partitions is stored whole in one, and forwarded from there.

The jobs for each other partition are a parcel. The publisher forwards it, and workers do if that fails.
"""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from eventstore._config.settings import Settings
from eventstore._jobs.plans import Entry, NewJob, new_id_stem
from eventstore._redis.connection import Assurance, Connection, RedisTrouble, with_second_try
from eventstore._redis.enqueue import Terms, for_enqueue, note_duplicates, run_enqueue
from eventstore._redis.partition import Partition

logger = logging.getLogger("eventstore.worker")

_PAGE = 100
_LOOK_EVERY = 1.0
_ANY_AGE_MS = 10**9


class Parcel(NamedTuple):
    id: str
    partition: int
    arguments: list[bytes]  # For enqueue.lua.

    @classmethod
    def of(cls, partition: int, entries: Sequence[Entry], settings: Settings) -> "Parcel":
        id = new_id_stem()
        return cls(id, partition, for_enqueue(entries, settings, Terms(arrives=id)))

    def packed(self) -> bytes:
        return msgspec.msgpack.encode(self)


def forget(origin: Connection, ids: Sequence[str | bytes], assurance: Assurance = "primary") -> None:
    origin.run_then("parcels", (0, 0, *ids), (), assurance=assurance)


def _borrow(origin: Connection, early_ms: int = 0) -> list[bytes]:
    """A page of the parcels that are due. Other processes pass over them for a while."""
    return list(origin.run("parcels", _PAGE, early_ms))


class Forwarder:
    def __init__(self, partitions: Sequence[Partition], settings: Settings) -> None:
        self._partitions = partitions
        self._settings = settings

    def forward(
        self, origin: Connection, parcels: Sequence[Parcel], jobs: Sequence[NewJob] = ()
    ) -> dict[int, RedisTrouble]:
        """Returns why each partition that did not take its parcel failed. Those parcels stay.

        Any of `jobs` that turns out to be a duplicate gets the id of the job that stands for it.
        """
        troubles: dict[int, RedisTrouble] = {}
        sent, started = [], time.monotonic()
        for parcel in parcels:
            partition = self._partitions[parcel.partition]
            try:
                if troubles and (outage := partition.outage(since=started)):
                    raise RedisTrouble(outage)
                if originals := with_second_try(run_enqueue, partition, parcel.arguments, self._settings):
                    note_duplicates(jobs, originals)
            except RedisTrouble as trouble:
                troubles[parcel.partition] = trouble
            else:
                sent.append(parcel.id)
        with suppress(RedisTrouble):  # They would be sent again, and known.
            if sent:
                forget(origin, sent, "none")
        return troubles

    def forward_all(self) -> None:
        """Those that are there now, since more may keep coming. Raises `RedisTrouble` if any stays."""
        for origin in self._partitions:
            more = True
            while more:
                ids = _borrow(origin, _ANY_AGE_MS)
                for id in ids:
                    for trouble in self.forward(origin, self._read(origin, id)).values():
                        raise trouble
                more = len(ids) == _PAGE

    def keep_forwarding(self, stopping: threading.Event) -> None:
        more = False
        while not stopping.wait(0 if more else _LOOK_EVERY):
            more = False
            for origin in self._partitions:
                try:
                    more |= not origin.recent_failure and self._forward_due(origin)
                except RedisTrouble:
                    pass  # The fetcher reports it.
                except Exception:
                    logger.exception("Forwarding jobs between partitions failed, and will be tried again.")

    def _forward_due(self, origin: Connection) -> bool:
        """Returns whether to go straight on. Not if none could go, or an outage would keep this busy."""
        ids, any_went = _borrow(origin), False
        for id in ids:  # One at a time, since each may have megabytes.
            for parcel in self._read(origin, id):
                if not (self._partitions[parcel.partition].recent_failure or self.forward(origin, [parcel])):
                    any_went = True
        return any_went and len(ids) == _PAGE

    def _read(self, origin: Connection, id: bytes) -> list[Parcel]:
        """Empty if another process has forwarded it."""
        if packed := origin.command("HGET", origin.key("parcels"), id):
            return [msgspec.msgpack.decode(packed, type=Parcel)]
        forget(origin, [id])
        return []
