"""`concurrency_limit` and `rate_limit`: a value, or a function that returns one."""

import inspect
from typing import Any

from eventstore._jobs.policies.asking import ask
from eventstore._support.durations import milliseconds
from eventstore.errors import ConfigurationError


def concurrency(name: str, value: object) -> int:
    """0 is unlimited."""
    if value is not None and not _is_count(value):
        raise ConfigurationError(f"{name} is {value!r}. Give a whole number; None or 0 is unlimited.")
    return value if isinstance(value, int) else 0


def rate(name: str, value: object) -> tuple[int, int] | None:
    """Jobs and milliseconds, or None for unlimited."""
    if value is None or (value == 0 and _is_count(value)):
        return None
    if not (isinstance(value, tuple | list) and len(value) == 2 and _is_count(value[0])):
        raise ConfigurationError(
            f"{name} is {value!r}. Give a count and a period: (100, timedelta(minutes=1))."
        )
    period_ms = milliseconds(value[1], f"The period of {name}")
    if not period_ms:
        raise ConfigurationError(f"The period of {name} is 0. Give a duration above zero.")
    return (value[0], period_ms) if value[0] else None


def require_no_arguments(name: str, function: Any) -> None:
    try:
        inspect.signature(function).bind()
    except TypeError:
        raise ConfigurationError(
            f"{name} is called with no arguments, and no self. Use a lambda or a static method."
        ) from None
    except ValueError:
        pass  # A built-in that does not tell its signature.
    if inspect.iscoroutinefunction(function):
        raise ConfigurationError(f"{name} must be a plain function, not async.")


def current_value(setting: Any) -> object:
    return ask(setting) if callable(setting) else setting


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 10**9
