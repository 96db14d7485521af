"""The one event loop that a process's async jobs share."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from eventstore.errors import TimeLimitExceeded

T = TypeVar("T")

LOOP_THREAD = "eventstore-loop"

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()
_unanswered = threading.Lock()


def shared_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=_run, args=(loop,), name=LOOP_THREAD, daemon=True).start()
        return _loops[os.getpid()]


def loop_is_turning() -> bool:
    """False while the loop has run nothing since the last call."""
    loop = _loops.get(os.getpid())
    if loop is None:
        return True
    answered = _unanswered.acquire(blocking=False)
    if answered:
        loop.call_soon_threadsafe(_unanswered.release)
    return answered


def _run(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        # asyncio lets the first two escape from any task that a handler starts. The third is a time
        # limit that arrives just as its task gives way.
        with suppress(SystemExit, KeyboardInterrupt, TimeLimitExceeded):
            loop.run_forever()


def wait_idly(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    return asyncio.run_coroutine_threadsafe(work(), shared_loop()).result()


# Django replaces it, to have the waiting thread run the coroutine's queries.
wait_for = wait_idly


def run_coroutine(work: Awaitable[object]) -> None:
    """Blocks this thread until `work` is done, and raises whatever it raises."""

    async def outcome() -> BaseException | None:
        try:
            await work
        except BaseException as error:
            return error
        return None

    error = wait_for(outcome)
    if error is not None:
        raise error
