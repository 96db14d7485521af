"""Time limits, enforced from a thread of their own."""

from __future__ import annotations

import asyncio
import ctypes
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from functools import cache

from eventstore._execution.child_processes import ChildProcesses
from eventstore._execution.overtime import Overtime, naming_overtime

# Python delivers an interrupt only between bytecodes, so a blocking call does not notice it.
_STUCK_AFTER = 1.0


class TimeLimit:
    """A context that raises `Overtime` in its thread, and calls `on_stuck` if the thread carries on.

    The processes that a late job has started get SIGTERM with the interrupt, and SIGKILL when the job ends.
    """

    _has_own_thread = True

    def __init__(self, seconds: float, on_stuck: Callable[[TimeLimit], None]) -> None:
        self.thread_id = threading.get_ident()
        self.deadline = self._late_at = time.monotonic() + seconds
        self.interrupted = False
        self.on_stuck = on_stuck
        self.giving_up: threading.Thread | None = None
        self._handler_task: asyncio.Task[object] | None = None
        self._children = ChildProcesses(own_thread=self._has_own_thread)
        self._watchdog = _watchdog(os.getpid())

    def __enter__(self) -> None:
        self._watchdog.watch(self)

    def __exit__(self, *error: object) -> None:
        self.cancel()

    def cancel(self) -> None:
        self._watchdog.forget(self)
        if self.giving_up:
            # A job that wakes up this late must not be reported as done while `on_stuck` is failing it.
            self.giving_up.join()
        if self.is_late():
            self._children.send_signal(signal.SIGKILL)

    def give_up(self) -> None:
        self._children.send_signal(signal.SIGKILL)
        self.on_stuck(self)

    def is_late(self) -> bool:
        return time.monotonic() >= self._late_at

    async def watch(self, handler: Awaitable[object]) -> None:
        """Awaits a handler's coroutine, in which the limit is then raised."""
        self._handler_task = asyncio.current_task()
        try:
            await naming_overtime(handler, self.is_late)
        finally:
            self._handler_task = None

    def interrupt(self) -> bool:
        """False if the job is to be given more time."""
        if task := self._handler_task:  # The thread only waits for it.
            task.get_loop().call_soon_threadsafe(task.cancel)
        else:
            _interrupt(self.thread_id, Overtime)
        # Second, so that a thread which waits for one wakes to the interrupt and not to an exit status.
        self._children.send_signal(signal.SIGTERM)
        return True

    def stack(self) -> str:
        frame = sys._current_frames().get(self.thread_id)
        return "".join(traceback.format_stack(frame, limit=5)) if frame else ""


class TaskTimeLimit(TimeLimit):
    """Backs up `asyncio.timeout`, which cannot stop a task that blocks the loop or ignores cancellation."""

    _has_own_thread = False

    def __init__(self, seconds: float, on_stuck: Callable[[TimeLimit], None]) -> None:
        super().__init__(seconds, on_stuck)
        self.deadline += _STUCK_AFTER
        task = asyncio.current_task()
        assert task
        self._task = task

    def interrupt(self) -> bool:
        if self._holds_the_loop():
            _interrupt(self.thread_id, Overtime)
            self._children.send_signal(signal.SIGTERM)
            return True
        # A task that has not even been cancelled is held up by another, and is not to blame.
        return self._task.cancelling() > 0

    def stack(self) -> str:
        return super().stack() if self._holds_the_loop() else "  an await, having ignored cancellation"

    def _holds_the_loop(self) -> bool:
        return asyncio.current_task(self._task.get_loop()) is self._task


class _Watchdog(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="eventstore-watchdog", daemon=True)
        self._lock = threading.Lock()
        self._changed = threading.Event()
        self._limits: set[TimeLimit] = set()
        self._wakes_at = float("inf")

    def watch(self, limit: TimeLimit) -> None:
        with self._lock:
            self._limits.add(limit)
            if limit.deadline < self._wakes_at:
                self._changed.set()

    def forget(self, limit: TimeLimit) -> None:
        with self._lock:
            self._limits.discard(limit)
            if limit.interrupted:
                _interrupt(limit.thread_id, None)

    def run(self) -> None:
        while True:
            with self._lock:
                self._changed.clear()
                now = time.monotonic()
                for limit in [limit for limit in self._limits if limit.deadline <= now]:
                    if limit.interrupted:
                        self._limits.discard(limit)
                        # On a thread of its own, since it runs the worker's hooks.
                        limit.giving_up = threading.Thread(target=limit.give_up, daemon=True)
                        limit.giving_up.start()
                    else:
                        limit.interrupted, limit.deadline = limit.interrupt(), now + _STUCK_AFTER
                self._wakes_at = min((limit.deadline for limit in self._limits), default=now + 3600)
            self._changed.wait(min(self._wakes_at - now, 3600))


def _interrupt(thread_id: int, error: type[BaseException] | None) -> None:
    """None withdraws an interrupt that has not been delivered."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), error and ctypes.py_object(error))


@cache
def _watchdog(pid: int) -> _Watchdog:
    watchdog = _Watchdog()
    watchdog.start()
    return watchdog
