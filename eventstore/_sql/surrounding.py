"""The transaction that `context(session=...)` or an inbox has named for the code inside it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from eventstore._support.owners import shared_within_a_request
from eventstore.errors import EventStoreError

if TYPE_CHECKING:
    from eventstore._sql.backend import Transaction


class TooLateToJoin(EventStoreError):
    """Another thread or task has just ended the transaction, so the publish has none around it."""


@dataclass
class _Block:
    find: Callable[[], Transaction] | None
    outer: _Block | None


_innermost: ContextVar[_Block | None] = ContextVar("eventstore_transaction", default=None)
shared_within_a_request(_innermost)


@contextmanager
def publishing_in(find: Callable[[], Transaction]) -> Iterator[None]:
    block = _Block(find, _innermost.get())
    _innermost.set(block)
    try:
        yield
    finally:
        block.find = None  # A task that was started inside has a copy of the context.
        _innermost.set(block.outer)


def named_transaction() -> Transaction | None:
    block = _innermost.get()
    while block:
        if find := block.find:
            return find()
        block = block.outer
    return None
