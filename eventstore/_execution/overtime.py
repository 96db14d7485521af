"""The forms that `TimeLimitExceeded` takes: inside a plain handler, inside an async one, and afterwards."""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator
from typing import Any

from eventstore import errors


class Overtime(errors.TimeLimitExceeded):
    """What a handler is stopped with."""

    def __str__(self) -> str:
        return "The job ran past its time_limit."


class _Cancelled(Overtime, asyncio.CancelledError):
    """Also a cancellation, which is what async libraries clean up after."""


class TimeLimitExceeded(errors.TimeLimitExceeded, errors.EventStoreError):
    """What the job then fails with. To hooks and `no_retry_on` it is an error like any other."""


def is_overtime(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):  # From a TaskGroup.
        return error.subgroup(Overtime) is not None
    return isinstance(error, Overtime)


@types.coroutine
def naming_overtime(work: Awaitable[object], is_late: Callable[[], bool]) -> Generator[Any, Any, object]:
    """Awaits `work`. A cancellation that comes once it is late reaches it as a `TimeLimitExceeded`."""
    turns = work.__await__()
    resume: Callable[[Any], object] = turns.send
    value: object = None
    while True:
        try:
            awaited = resume(value)
        except StopIteration as stop:
            return stop.value
        finally:
            value = None
        try:
            value, resume = (yield awaited), turns.send
        except BaseException as error:
            timed_out = isinstance(error, asyncio.CancelledError) and is_late()
            value, resume = _Cancelled() if timed_out else error, turns.throw
