"""Limits and health signals run the application's code outside any job, so outside all middleware."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

# Django puts the care of its connections here.
surroundings: Callable[[], AbstractContextManager[None]] = nullcontext


def ask(function: Callable[[], object]) -> object:
    with surroundings():
        return function()


class Errand:
    """Runs such code on a thread of its own, one run at a time, so that if it hangs nothing else does."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._thread: threading.Thread | None = None
        self._started_at = 0.0
        self._starting = threading.Lock()

    @property
    def running_for(self) -> float:
        return time.monotonic() - self._started_at if self._thread and self._thread.is_alive() else 0.0

    def run(self, patience: float) -> bool:
        """Starts it, unless it is under way. Returns whether it ended within `patience` of its start."""
        with self._starting:
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._work, name="eventstore-errand", daemon=True)
                self._started_at = time.monotonic()
                self._thread.start()
            thread = self._thread
        thread.join(max(self._started_at + patience - time.monotonic(), 0))
        return not thread.is_alive()
