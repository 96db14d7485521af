"""Middleware hooks that are async, which Dramatiq would call and never await."""

import inspect
from collections.abc import Awaitable, Callable

from dramatiq import Middleware

from eventstore._execution.event_loop import run_coroutine
from eventstore.errors import ConfigurationError

_HOOKS = [name for name in vars(Middleware) if name.startswith(("before_", "after_"))]


def await_async_hooks(middleware: Middleware) -> None:
    """They run on the loop of the async jobs, to which the clients that they open or close belong."""
    for name in _HOOKS:
        hook = getattr(middleware, name, None)
        if not hook or not any(map(inspect.iscoroutinefunction, (hook, inspect.unwrap(hook)))):
            continue
        if not name.endswith(("_boot", "_shutdown")):
            raise ConfigurationError(
                f"{type(middleware).__name__}.{name} is async, so it would never run. Define it with a plain "
                "def: only the boot and shutdown hooks of a middleware may be async."
            )
        setattr(middleware, name, _blocking(hook))


def _blocking(hook: Callable[..., Awaitable[object]]) -> Callable[..., None]:
    return lambda *arguments: run_coroutine(hook(*arguments))
