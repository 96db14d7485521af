"""The scope of every worker: a transaction that its handler leaves open captures nothing afterwards."""

from collections.abc import Awaitable, Callable
from typing import Any

from eventstore._outbox.backend import Scope
from eventstore.contrib.sqlalchemy._activity import uses


class Contained:
    """`retries_exhausted` and `on_error` run in the context of a handler that never got to its commit."""

    def __init__(self, inner: Scope | None) -> None:
        self._inner = inner

    def run(self, worker: Any, handler: Callable[[], None]) -> None:
        earlier = uses.get()
        try:
            self._inner.run(worker, handler) if self._inner else handler()
        finally:
            uses.set(earlier)

    async def arun(self, worker: Any, handler: Callable[[], Awaitable[None]]) -> None:
        earlier = uses.get()
        try:
            await (self._inner.arun(worker, handler) if self._inner else handler())
        finally:
            uses.set(earlier)
