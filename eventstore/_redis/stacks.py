"""Where a running job is. Code only: no value of a variable is read."""

import sys
import threading
import traceback
from collections.abc import Iterator
from itertools import dropwhile
from types import FrameType

from eventstore._execution.event_loop import LOOP_THREAD
from eventstore._jobs.delivery import Delivery

_MOST_FRAMES = 20
# The modules between a thread's start and the handler.
_PLUMBING = ("threading", "asyncio", "dramatiq", "eventstore")


def holds_the_loop(delivery: Delivery) -> bool:
    return bool(getattr(delivery.coroutine, "cr_running", False))


def stack_of(delivery: Delivery, thread_id: int | None) -> list[str]:
    """One entry for each frame, the innermost last."""
    if holds_the_loop(delivery):
        frames = _running(
            next((each.ident for each in threading.enumerate() if each.name == LOOP_THREAD), None)
        )
    else:
        frames = list(_awaiting(delivery.coroutine)) or _running(thread_id)
    if len(frames) > _MOST_FRAMES:
        del frames[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    return [entry.rstrip() for entry in traceback.StackSummary.extract(iter(frames)).format()]


def _running(thread_id: int | None) -> list[tuple[FrameType, int]]:
    innermost = sys._current_frames().get(thread_id or 0)
    frames = list(traceback.walk_stack(innermost))[::-1] if innermost else []
    return list(dropwhile(_is_plumbing, frames)) or frames


def _is_plumbing(entry: tuple[FrameType, int]) -> bool:
    return str(entry[0].f_globals.get("__name__")).partition(".")[0] in _PLUMBING


def _awaiting(work: object) -> Iterator[tuple[FrameType, int]]:
    while frame := getattr(work, "cr_frame", None) or getattr(work, "gi_frame", None):
        yield frame, frame.f_lineno
        work = getattr(work, "cr_await", None) or getattr(work, "gi_yieldfrom", None)
