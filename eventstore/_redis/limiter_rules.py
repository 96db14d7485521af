"""The rules of this process's limiters, kept current for Redis to apply at each fetch."""

import threading
from collections.abc import Callable, Mapping

from eventstore._jobs.policies.limiter import Limiter
from eventstore._jobs.spec import WorkerSpec

_REFRESH_EVERY = 0.5
_PATIENCE = 0.05


class LimiterRules:
    def __init__(self, workers: Mapping[str, WorkerSpec]) -> None:
        self._workers = workers
        self._known_workers = -1
        self._current: dict[str, Mapping[str, object]] = {}
        self._shut: set[str] = set()
        self._rebuilding = threading.Lock()

    @property
    def current(self) -> Mapping[str, Mapping[str, object]]:
        """By worker name. The same object until a rule changes."""
        if len(self._workers) != self._known_workers:
            self.rebuild()
        return self._current

    def rebuild(self) -> bool:
        """Returns whether anything changed."""
        with self._rebuilding:
            self._known_workers = len(self._workers)
            rules: dict[str, Mapping[str, object]] = {
                name: limiter.rules() for name, limiter in self._limiters().items()
            }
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
        for limiter in set(self._limiters().values()):
            limiter.refresh(patience)
        return self.rebuild()

    def keep_fresh(self, stopping: threading.Event, on_change: Callable[[], None]) -> None:
        while not stopping.wait(_REFRESH_EVERY):
            if self.refresh():
                on_change()

    def _limiters(self) -> dict[str, Limiter]:
        return {name: spec.limiter for name, spec in list(self._workers.items()) if spec.limiter}
