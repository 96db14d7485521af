"""Queue names."""

import inspect
import re
from typing import Any

from eventstore._jobs.worker import BaseWorker

QUEUE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]*")
QUEUE_BY_URGENCY = {"high": "urgent", "low": "default", "throttled": "throttled"}


def own_queue(worker: type) -> Any:
    """The queue that a class names for itself, or None."""
    value = inspect.getattr_static(worker, "queue")
    return None if hasattr(value, "__get__") else value


def generated_queue(worker: type[BaseWorker]) -> str:
    """SomeTaskWorker gives "some_task", or in a namespace, "cronjob:some_task"."""
    name = worker.__name__.removesuffix("Worker") or worker.__name__
    snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return f"{worker.queue_namespace}:{snake}" if worker.queue_namespace else snake
