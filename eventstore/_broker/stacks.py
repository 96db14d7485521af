"""Where a running job is. Code only: no value of a variable is read."""

import asyncio
import sys
import threading
import traceback
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path
from types import FrameType

import dramatiq

from eventstore._broker.delivery import Delivery
from eventstore._broker.event_loop import LOOP_THREAD

_MOST_FRAMES = 20
# What lies between a thread's start and the handler.
_PLUMBING = (
    threading.__file__,
    *(f"{Path(file).parent}/" for file in (Path(__file__).parent, asyncio.__file__, dramatiq.__file__)),
)

# What the handler of each running async job has returned. A task's own stack shows only its outermost frame.
coroutines: dict[Delivery, object] = {}


def holds_the_loop(delivery: Delivery) -> bool:
    return bool(getattr(coroutines.get(delivery), "cr_running", False))


def stack_of(delivery: Delivery, thread_id: int | None) -> list[str]:
    """One entry for each frame, the innermost last."""
    if holds_the_loop(delivery):
        frames = _running(
            next((each.ident for each in threading.enumerate() if each.name == LOOP_THREAD), None)
        )
    else:
        frames = list(_awaiting(coroutines.get(delivery))) or _running(thread_id)
    if len(frames) > _MOST_FRAMES:
        del frames[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    return [entry.rstrip() for entry in traceback.StackSummary.extract(iter(frames)).format()]


def _running(thread_id: int | None) -> list[tuple[FrameType, int]]:
    innermost = sys._current_frames().get(thread_id or 0)
    frames = list(traceback.walk_stack(innermost))[::-1] if innermost else []
    return list(dropwhile(lambda entry: entry[0].f_code.co_filename.startswith(_PLUMBING), frames)) or frames


def _awaiting(work: object) -> Iterator[tuple[FrameType, int]]:
    while frame := getattr(work, "cr_frame", None) or getattr(work, "gi_frame", None):
        yield frame, frame.f_lineno
        work = getattr(work, "cr_await", None) or getattr(work, "gi_yieldfrom", None)
