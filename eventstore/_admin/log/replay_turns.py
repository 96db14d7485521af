"""What a subscriber has done with an event, and has yet to do, as a replay needs to know it.

An inbox lets an event through once for each turn. The first turn is the publish's, and a forced replay
takes the next that has no record. Turns are numbered, not random, so a job that is still on its way has the
same turn as the one that the replay adds, and the inbox lets only one of them run.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from typing import NamedTuple

import msgspec

from eventstore._admin.servers import servers
from eventstore._jobs.spec import WorkerSpec
from eventstore._jobs.states import State
from eventstore._redis.backlog import Choice, read_jobs
from eventstore._sql.backend import Backend
from eventstore._sql.inbox import inbox_key


class Identity(msgspec.Struct, frozen=True, gc=False):
    source: str
    id: str


class Turn(NamedTuple):
    forced_by: str | None  # As a header names it. None is the first.
    is_pending: bool  # An unfinished job has it.


class Turns:
    def __init__(self, worker: WorkerSpec, backend: Backend, *, force: bool) -> None:
        self._worker = worker
        self._backend = backend
        self._force = force
        self._pending: defaultdict[Identity, set[str | None]] = defaultdict(set)
        for identity, forced_by in _unfinished(worker.names):
            self._pending[identity].add(forced_by)

    def of(self, events: Sequence[Identity]) -> dict[Identity, Turn]:
        """Without the events that the inbox would skip."""
        if not self._worker.cls.inbox:
            return {event: Turn(None, event in self._pending) for event in events}
        found, candidates = {}, {event: self._candidates(event) for event in events}
        while candidates:
            tried = {event: turn for event, turns in candidates.items() for turn in islice(turns, 1)}
            keys = {event: self._keys(event, turn) for event, turn in tried.items()}
            recorded = self._backend.keys_in_inbox([key for each in keys.values() for key in each])
            for event, turn in tried.items():
                if recorded.isdisjoint(keys[event]):
                    found[event] = Turn(turn, turn in self._pending.get(event, ()))
            candidates = {event: candidates[event] for event in tried if event not in found}
        return found

    def _candidates(self, event: Identity) -> Iterator[str | None]:
        if self._force:  # A job from before a rename, or of an earlier release, names its turn differently.
            yield from filter(None, self._pending.get(event, ()))
        yield None
        if self._force:
            yield from (f"{self._worker.name}#{number}" for number in count(1))

    def _keys(self, event: Identity, turn: str | None) -> list[str]:
        return [inbox_key(name, event.source, event.id) for name in ([turn] if turn else self._worker.names)]


def _unfinished(names: Sequence[str]) -> Iterator[tuple[Identity, str | None]]:
    decode = msgspec.json.Decoder(Identity).decode_lines
    for connection in servers().values():
        for state, (_, header, body) in read_jobs(connection, Choice(only=dict.fromkeys(names, True))):
            if header and state != State.DEAD:
                with suppress(ValueError, RecursionError):  # It has no events.
                    yield from ((identity, header.forced_by) for identity in decode(body))
