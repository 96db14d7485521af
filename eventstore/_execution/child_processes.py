"""The processes that a job with a time limit starts, so that they can end with it."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, wraps
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil  # type: ignore[import-untyped]

# A later job may count on a process that was killed, such as a browser or a pool's worker.
some_were_killed = threading.Event()

_current: ContextVar[ChildProcesses | None] = ContextVar("eventstore_child_processes", default=None)
# The latest whose job is known. The kernel's start times are too coarse to tell a job from the one before.
_accounted_for: deque[int] = deque(maxlen=1000)


class ChildProcesses:
    """Collects those that are started in the current context from now on."""

    def __init__(self, *, own_thread: bool) -> None:
        self._processes: set[psutil.Process] = set()
        self._thread = threading.current_thread() if own_thread else None
        self._began = time.monotonic()
        _watch_for_starts()
        _current.set(self)

    def add(self, pid: int) -> None:
        import psutil

        with suppress(psutil.Error):
            self._processes.add(psutil.Process(pid))

    def send_signal(self, number: int) -> None:
        """Also to their descendants, which are remembered, since a parent's end hides them."""
        import psutil

        with suppress(OSError):
            self._add_children_of_thread()
        for process in self._processes.copy():
            with suppress(psutil.Error):
                self._processes.update(process.children(recursive=True))
        for process in self._processes.copy():
            with suppress(psutil.Error):
                process.send_signal(number)
                some_were_killed.set()

    def _add_children_of_thread(self) -> None:
        """Only Linux can tell these: what `os.system`, `os.fork` or C code has started."""
        if self._thread is None:
            return
        for pid in map(int, Path(f"/proc/self/task/{self._thread.native_id}/children").read_text().split()):
            if pid not in _accounted_for and _earliest_age(pid) <= time.monotonic() - self._began:
                self.add(pid)


def _earliest_age(pid: int) -> float:
    start_tick = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - (start_tick + 1) / os.sysconf("SC_CLK_TCK")


@cache
def _watch_for_starts() -> None:
    """Jobs share a process, and async ones a thread, so only the call itself tells whose a child is."""
    for cls, method in ((subprocess.Popen, "__init__"), (BaseProcess, "start")):
        with suppress(AttributeError):  # A test may have put a mock in Popen's place.
            setattr(cls, method, _noting_child(getattr(cls, method)))


def _noting_child(start: Callable[..., None]) -> Callable[..., None]:
    @wraps(start)
    def start_and_note(process: object, /, *args: object, **kwargs: object) -> None:
        try:
            start(process, *args, **kwargs)
        finally:
            if pid := getattr(process, "pid", None):
                if children := _current.get():
                    children.add(pid)
                _accounted_for.append(pid)

    return start_and_note
