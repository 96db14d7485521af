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
from typing import NamedTuple

from eventstore._execution.child_processes import ChildProcesses, watch_for_starts
from eventstore._execution.overtime import Overtime, naming_overtime
from eventstore._jobs.delivery import Delivery

# Python delivers an interrupt only between bytecodes, so a blocking call does not notice it.
_STUCK_AFTER = 1.0


class Runner(NamedTuple):
    """Where a handler runs."""

    delivery: Delivery
    thread: threading.Thread
    task: asyncio.Task[object] | None  # Only an async handler has one.
    began: float

    @classmethod
    def here(cls, delivery: Delivery, task: asyncio.Task[object] | None = None) -> Runner:
        watch_for_starts()
        return cls(delivery, threading.current_thread(), task, time.monotonic())


class TimeLimit:
    """A context that raises `error` in a handler's thread, and calls `on_stuck` if the thread carries on.

    The processes that a late job has started get SIGTERM with the interrupt, and SIGKILL when the job ends.
    """

    def __init__(
        self,
        runner: Runner,
        seconds: float,
        on_stuck: Callable[[TimeLimit], None],
        error: type[BaseException] = Overtime,
    ) -> None:
        self.thread_id = runner.thread.ident or 0
        self.deadline = self._late_at = time.monotonic() + seconds
        self.interrupted = False
        self.is_over = False
        self.on_stuck = on_stuck
        self.giving_up: threading.Thread | None = None
        self.awaited: Callable[[], asyncio.Task[object] | None] = lambda: None  # By a plain handler's thread.
        self._error = error
        self.children = ChildProcesses(runner.delivery, None if runner.task else runner.thread, runner.began)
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
            self.children.send_signal(signal.SIGKILL)

    def give_up(self) -> None:
        self.children.send_signal(signal.SIGKILL)
        self.on_stuck(self)

    def is_late(self) -> bool:
        return time.monotonic() >= self._late_at

    def watch(self, handler: Awaitable[object]) -> Awaitable[object]:
        """Awaits a handler's coroutine, in which the limit is then raised."""
        return naming_overtime(handler, self._prepare_if_late)

    def _prepare_if_late(self) -> bool:
        if late := self.is_late():
            self.children.find()
        return late

    def interrupt(self) -> bool:
        """False if the job is to be given more time."""
        self.children.find()
        if task := self.awaited():
            task.get_loop().call_soon_threadsafe(task.cancel)
        else:
            _interrupt(self.thread_id, self._error)
        # Second, so that a thread which waits for one wakes to the interrupt and not to an exit status.
        self.children.send_signal(signal.SIGTERM)
        return True

    def stack(self) -> str:
        frame = sys._current_frames().get(self.thread_id)
        return "".join(traceback.format_stack(frame, limit=5)) if frame else ""


class TaskTimeLimit(TimeLimit):
    """Backs up `asyncio.timeout`, which cannot stop a task that blocks the loop or ignores cancellation."""

    def __init__(
        self,
        runner: Runner,
        seconds: float,
        on_stuck: Callable[[TimeLimit], None],
        error: type[BaseException] = Overtime,
    ) -> None:
        super().__init__(runner, seconds, on_stuck, error)
        self.deadline += _STUCK_AFTER
        assert runner.task
        self._task = runner.task

    def interrupt(self) -> bool:
        if self._holds_the_loop():
            self.children.find()
            _interrupt(self.thread_id, self._error)
            self.children.send_signal(signal.SIGTERM)
            return True
        # A task that has not even been cancelled is held up by another, and is not to blame.
        return self._task.cancelling() > 0

    def stack(self) -> str:
        return super().stack() if self._holds_the_loop() else "  an await, having ignored cancellation"

    def _holds_the_loop(self) -> bool:
        return asyncio.current_task(self._task.get_loop()) is self._task


class _Watchdog(threading.Thread):
    """A thread that waits for its lock may be interrupted just as it gets it.

    On Python 3.14, `with` would then never release it (CPython's gh-148874), so handlers' threads use `try`.
    """

    def __init__(self) -> None:
        super().__init__(name="eventstore-watchdog", daemon=True)
        self._lock = threading.RLock()  # Only its owner can release this kind.
        self._changed = threading.Event()
        self._limits: set[TimeLimit] = set()
        self._wakes_at = float("inf")

    def watch(self, limit: TimeLimit) -> None:
        try:
            self._lock.acquire()
            if limit.is_over:
                return
            self._limits.add(limit)
            if limit.deadline < self._wakes_at:
                self._changed.set()
        finally:
            self._lock.release()

    def forget(self, limit: TimeLimit) -> None:
        limit.is_over = True  # First, since an interrupt may cut the rest short.
        try:
            self._lock.acquire()
            self._limits.discard(limit)
            if limit.interrupted:
                _interrupt(limit.thread_id, None)
        finally:
            self._lock.release()

    def run(self) -> None:
        while True:
            with self._lock:
                self._changed.clear()
                now = time.monotonic()
                for limit in [limit for limit in self._limits if limit.deadline <= now]:
                    if limit.is_over:
                        self._limits.discard(limit)
                    elif limit.interrupted:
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
