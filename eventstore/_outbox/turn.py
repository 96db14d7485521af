"""Whose turn it is to relay. It only spares the database: two relays at once send nothing twice."""

import hashlib
import os
from collections.abc import Iterable

from eventstore._config.settings import NoServer
from eventstore._storage.link import Link, RedisTrouble

_TURN_MS = 3_000


class Turn:
    """Relays share a turn when they have the same `duties`, so that any of them can do the others' work."""

    def __init__(self, link: Link | None, duties: Iterable[str]) -> None:
        self._link = link
        self._name = "relay:" + hashlib.sha256("\n".join(sorted(duties)).encode()).hexdigest()[:16]
        self._holder = os.urandom(8).hex().encode()

    def take(self) -> bool:
        """Whether it is ours. Without Redis to ask, it is everyone's."""
        return self._set("NX") in (None, self._holder)

    def keep(self) -> None:
        """After a pass that went well. A relay in trouble lets its turn lapse, for one that may not be."""
        self._set()

    def _set(self, *condition: str) -> bytes | None:
        if self._link is None:
            return None
        key = self._link.key(self._name)
        try:
            replies = self._link.send([("SET", key, self._holder, "PX", _TURN_MS, *condition), ("GET", key)])
        except (RedisTrouble, NoServer):
            return None
        holder: bytes | None = replies[1]
        return holder
