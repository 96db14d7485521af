"""The rules of this process's gates, kept current for Redis to apply at each fetch."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from dramatiq import Actor

from eventstore._broker.actor import Gate

_REFRESH_EVERY = 0.5
_PATIENCE = 0.05


class GateRules:
    def __init__(self, actors: Mapping[str, Actor[..., Any]]) -> None:
        self._actors = actors
        self._known_actors = -1
        self._current: dict[str, Mapping[str, object]] = {}
        self._shut: set[str] = set()
        self._rebuilding = threading.Lock()

    @property
    def current(self) -> Mapping[str, Mapping[str, object]]:
        """By actor name. The same object until a rule changes."""
        if len(self._actors) != self._known_actors:
            self.rebuild()
        return self._current

    def rebuild(self) -> bool:
        """Returns whether anything changed."""
        with self._rebuilding:
            self._known_actors = len(self._actors)
            rules = {name: gate.rules() for name, gate in self._gates().items()}
            for name in self._shut:
                rules[name] = {"name": name, **rules.get(name, {}), "deferred_by": "stuck jobs"}
            changed = rules != self._current
            if changed:
                self._current = rules
            return changed

    def shut(self, names: set[str]) -> None:
        """Leaves the jobs of these workers, and of no others, to other processes."""
        self._shut = names
        self.rebuild()

    def refresh(self, patience: float | None = _PATIENCE) -> bool:
        """Calls the application's functions, and waits that long for each. None is for tests."""
        for gate in set(self._gates().values()):
            gate.refresh(patience)
        return self.rebuild()

    def keep_fresh(self, stopping: threading.Event, on_change: Callable[[], None]) -> None:
        while not stopping.wait(_REFRESH_EVERY):
            if self.refresh():
                on_change()

    def _gates(self) -> dict[str, Gate]:
        return {
            name: gate
            for name, actor in list(self._actors.items())
            if (gate := getattr(actor, "_gate", None))
        }
