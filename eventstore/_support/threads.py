"""Threads for blocking calls to Redis, which async code and a publish to several shards need."""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def off_the_loop(send: Callable[[], T]) -> asyncio.Future[T]:
    """On a thread, so one set of connections serves every event loop and none is blocked."""
    return asyncio.wrap_future(on_a_thread(waking(send), "publish", 8), loop=asyncio.get_running_loop())


def waking(call: Callable[[], T]) -> Callable[[], T]:
    """Under gevent, Python 3.14 takes the greenlet that makes a call for the loop, and leaves that asleep."""
    if "gevent" not in sys.modules:
        return call
    loop = asyncio.get_running_loop()

    def call_and_wake() -> T:
        try:
            return call()
        finally:
            if asyncio._get_running_loop() is loop:
                loop.call_soon_threadsafe(lambda: None)

    return call_and_wake


def on_a_thread(call: Callable[[], T], pool: str, size: int) -> Future[T]:
    if not _is_uwsgis_master():
        return _pool(os.getpid(), pool, size).submit(call)
    future: Future[T] = Future()
    _settle(future, call)
    return future


def _is_uwsgis_master() -> bool:
    """It must have no other thread, since it forks without the GIL and without Python's hooks.

    A busy thread may leave a worker's GIL held for good. From Python 3.13, a waiting one may crash it.
    """
    worker_id = getattr(sys.modules.get("uwsgi"), "worker_id", None)
    return worker_id is not None and worker_id() == 0


class _Pool:
    """Its threads are daemons. Python waits at exit for those of a `ThreadPoolExecutor`, and after a fork
    that skips Python's hooks, as uWSGI's does, it waits for ever for the parent's.
    """

    def __init__(self, name: str, size: int) -> None:
        self._name = f"eventstore-{name}"
        # Through their modules, which gevent may have patched since this one was imported.
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], object]]] = queue.SimpleQueue()
        self._idle, self._unstarted = threading.Semaphore(0), threading.Semaphore(size)

    def submit(self, call: Callable[[], T]) -> Future[T]:
        if not self._idle.acquire(blocking=False) and self._unstarted.acquire(blocking=False):
            try:
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
            except RuntimeError:
                self._unstarted.release()
                raise
        future: Future[T] = Future()
        self._calls.put((future, call))
        return future

    def _work(self) -> None:
        while True:
            _settle(*self._calls.get())
            self._idle.release()


def _settle(future: Future[T], call: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


@cache
def _pool(pid: int, name: str, size: int) -> _Pool:
    return _Pool(name, size)
