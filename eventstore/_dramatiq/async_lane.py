"""Runs async jobs as tasks on one loop, rather than on a thread each."""

import asyncio
import threading
import time
from typing import cast

import dramatiq
from dramatiq.middleware import SkipMessage

from eventstore._dramatiq.actor import JobActor
from eventstore._dramatiq.message import JobMessage
from eventstore._execution.event_loop import shared_loop
from eventstore._jobs.engine import JobSource


class AsyncLane:
    """Stands among the Worker's threads, so that the Worker waits for it when it stops."""

    def __init__(self, broker: dramatiq.Broker, work: JobSource) -> None:
        self.paused_event = threading.Event()
        self._broker = broker
        self._work = work
        self._tasks: set[asyncio.Task[None]] = set()

    def start_tasks(self, messages: list[JobMessage]) -> None:
        shared_loop().call_soon_threadsafe(self._create_tasks, messages)

    def join(self, timeout: float = float("inf")) -> None:
        deadline = time.monotonic() + timeout
        while self._tasks and time.monotonic() < deadline:
            time.sleep(0.01)

    def pause(self) -> None:
        self.join()
        self.paused_event.set()

    def resume(self) -> None:
        self.paused_event.clear()

    def stop(self) -> None:
        pass

    def _create_tasks(self, messages: list[JobMessage]) -> None:
        for message in messages:
            task = asyncio.create_task(self._process(message))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _process(self, message: JobMessage) -> None:
        """The same hooks, in the same order, as Dramatiq's `WorkerThread.process_message`."""
        if not self._work.claim(message):
            return
        broker = self._broker
        try:
            broker.emit_before("process_message", message)
            if not message.failed:
                await cast(JobActor, broker.get_actor(message.actor_name)).arun(message)
            broker.emit_after("process_message", message, result=None)
        except SkipMessage as skip:
            if message.failed:
                message.stuff_exception(skip)
            broker.emit_after("skip_message", message)
        except BaseException as error:
            message.stuff_exception(error)
            broker.emit_after("process_message", message, exception=error)
        signal = "nack" if message.failed else "ack"
        try:
            broker.emit_before(signal, message)
        finally:
            message.end()
        broker.emit_after(signal, message)
        message.clear_exception()
