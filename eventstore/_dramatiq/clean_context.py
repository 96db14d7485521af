"""Keeps what one job puts in a ContextVar from the next job on its thread."""

from contextvars import copy_context

from dramatiq import MessageProxy, WorkerThread


def isolate_jobs(thread: WorkerThread) -> None:
    """A job shares its context with its middleware's hooks, so that they can set values for the handler."""
    process = thread.process_message

    def process_in_a_copy(message: MessageProxy) -> None:
        copy_context().run(process, message)

    thread.process_message = process_in_a_copy  # type: ignore[method-assign]
