"""Errors of events that have hidden fields. A message may quote a value in any encoding, so none is shown."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from types import TracebackType

from eventstore._support.hiding import MASK

_LONGEST_CHAIN = 20


def concealed(error: BaseException) -> BaseException:
    """A stand-in with the error's class, causes and frames, but no message, attribute or local variable."""
    stand_ins = [_stand_in(each) for each in _chain(error)]
    for effect, cause in pairwise(stand_ins):
        effect.__cause__ = cause
    return stand_ins[0]


def messages_of(error: BaseException) -> str:
    """What `concealed` leaves out."""
    text = "Caused by ".join("".join(traceback.format_exception_only(each)) for each in _chain(error))
    return text.partition(": ")[2].rstrip()


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen and len(seen) < _LONGEST_CHAIN:
        seen.add(id(error))
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ if error.__suppress_context__ else error.__context__


def _stand_in(error: BaseException) -> BaseException:
    cls = _mute_subclass(type(error))  # type: ignore[arg-type]
    return cls().with_traceback(_without_locals(error.__traceback__))


@lru_cache(maxsize=256)
def _mute_subclass(cls: type[BaseException]) -> type[BaseException]:
    body = {
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__init__": lambda self: BaseException.__init__(self, MASK),
        "__setattr__": BaseException.__setattr__,
        "__str__": lambda self: MASK,
        "__repr__": lambda self: f"{cls.__name__}({MASK!r})",
    }
    # Some classes, such as pydantic's, allow no subclass or no empty instance. Their nearest base stands in.
    for base in cls.__mro__:
        if issubclass(base, BaseException):
            with suppress(Exception):
                subclass = type(cls.__name__, (base,), body)
                traceback.format_exception_only(subclass())
                return subclass
    raise AssertionError("BaseException can be subclassed.")


def _without_locals(original: TracebackType | None) -> TracebackType | None:
    """Error trackers send the variables of each frame, so these frames are empty ones of the same names."""
    copy = None
    for frame, line in reversed(list(traceback.walk_tb(original))):
        code = compile("here()", frame.f_code.co_filename, "eval").replace(co_name=frame.f_code.co_name)
        empty = eval(code, {"__name__": frame.f_globals.get("__name__"), "here": sys._getframe}, {})
        copy = TracebackType(copy, empty, -1, line or 0)
    return copy
