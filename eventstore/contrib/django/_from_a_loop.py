"""A plain `publish` in async code. A coroutine's transaction is that of the thread which runs its queries."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from concurrent.futures import wait as wait_for
from functools import partial
from typing import Any

from asgiref.sync import AsyncToSync, SyncToAsync
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from eventstore._sql.backend import Transaction
from eventstore._sql.client import Client
from eventstore._sql.surrounding import TooLateToJoin
from eventstore.contrib.django._transaction import is_open
from eventstore.errors import PublishError

_PATIENCE = 10

_lock = threading.Lock()
_by_thread: weakref.WeakKeyDictionary[threading.Thread, weakref.WeakSet[BaseDatabaseWrapper]]
_by_thread = weakref.WeakKeyDictionary()


def watch_connections() -> None:
    connection_created.connect(_note)
    for connection in connections.all(initialized_only=True):
        _note(connection)


def _note(connection: BaseDatabaseWrapper, **_: object) -> None:
    with _lock:
        _by_thread.setdefault(threading.current_thread(), weakref.WeakSet()).add(connection)


def on_the_query_thread(find: Callable[[], Transaction | None]) -> Transaction | None:
    """Holds up the loop for that thread only if it has a transaction open."""
    executor = _query_executor()
    threads = (
        {executor._work_thread} if hasattr(executor, "_work_thread") else getattr(executor, "_threads", ())
    )
    if any(map(_has_one_open, set(threads) - {threading.current_thread()})):
        return _Elsewhere(partial(_on_its_thread, executor), find)
    return None


def around_the_loop(find: Callable[[], Transaction | None]) -> Transaction | None:
    """That of an `atomic()` block which has called `asyncio.run`."""
    return _Elsewhere(_outside_the_loop, find) if _has_one_open(threading.current_thread()) else None


def _has_one_open(thread: threading.Thread) -> bool:
    with _lock:
        return any(map(is_open, _by_thread.get(thread, ())))


def _query_executor() -> Any:
    """The one that `sync_to_async` would choose."""
    if current := getattr(AsyncToSync.executors, "current", None):
        return current
    if request := SyncToAsync.thread_sensitive_context.get(None):
        return SyncToAsync.context_to_thread_executor.get(request)
    return AsyncToSync.loop_thread_executors.get(
        asyncio.get_running_loop(), SyncToAsync.single_thread_executor
    )


def _on_its_thread(executor: Executor, call: Callable[[], None]) -> None:
    try:
        future = executor.submit(call)
    except RuntimeError:  # The task has outlived the code that started it.
        raise TooLateToJoin from None
    # What the thread is busy with may itself be waiting for this loop.
    if not wait_for([future], _PATIENCE).done and future.cancel():
        raise PublishError(
            "The thread that has the transaction is busy, so nothing was queued. "
            "In async code, await apublish, apublish_group or aenqueue."
        )
    future.result()


def _outside_the_loop(call: Callable[[], None]) -> None:
    """Django hides a thread's connections while it runs a loop."""
    loop = asyncio.get_running_loop()
    asyncio._set_running_loop(None)
    try:
        call()
    finally:
        asyncio._set_running_loop(loop)


class _Elsewhere:
    def __init__(
        self, there: Callable[[Callable[[], None]], None], find: Callable[[], Transaction | None]
    ) -> None:
        self._there = there
        self._find = find

    def write(self, payloads: Sequence[bytes], client: Client) -> None:
        self._there(lambda: self._found().write(payloads, client))

    def watch(self) -> Callable[[], bool]:
        watches: list[Callable[[], bool]] = []
        self._there(lambda: watches.append(self._found().watch()))
        return watches[0]

    async def offload(self, call: Callable[[], None]) -> None:
        call()

    def _found(self) -> Transaction:
        if (transaction := self._find()) is None:
            raise TooLateToJoin
        return transaction
