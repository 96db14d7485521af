"""Domain events for Python applications, on Dramatiq and Redis.

The public surface is what each module lists in `__all__`. Whatever starts with an underscore may change
in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from eventstore._support.importing import after_import as _after_import
from eventstore.errors import (
    ConfigurationError,
    EventStoreError,
    ExceedLimitError,
    FrozenRegistry,
    InvalidArguments,
    InvalidEvent,
    InvalidSchema,
    InvalidSubscriber,
    MissingOrganization,
    PermanentError,
    PublishError,
    RetryError,
    TimeLimitExceeded,
)

if TYPE_CHECKING:
    from eventstore._context import Context, context, current_context
    from eventstore._dispatch.registry import BaseSubscriptions
    from eventstore._event.cloud_event import CloudEvent, Data, Event
    from eventstore._event_store import EventStore
    from eventstore._store import Store
    from eventstore._worker.application_worker import ApplicationWorker
    from eventstore._worker.cron import CronjobWorker
    from eventstore._worker.job import Job
    from eventstore._worker.limited_capacity import LimitedCapacityWorker
    from eventstore._worker.subscriber import Subscriber
else:
    # Loaded on first use, so that the pytest plugin brings neither Dramatiq nor Redis into a suite.
    _HOMES = {
        "ApplicationWorker": "_worker.application_worker",
        "BaseSubscriptions": "_dispatch.registry",
        "CloudEvent": "_event.cloud_event",
        "Context": "_context",
        "CronjobWorker": "_worker.cron",
        "Data": "_event.cloud_event",
        "Event": "_event.cloud_event",
        "EventStore": "_event_store",
        "Job": "_worker.job",
        "LimitedCapacityWorker": "_worker.limited_capacity",
        "Store": "_store",
        "Subscriber": "_worker.subscriber",
        "context": "_context",
        "current_context": "_context",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'eventstore' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"eventstore.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "ApplicationWorker",
    "BaseSubscriptions",
    "CloudEvent",
    "ConfigurationError",
    "Context",
    "CronjobWorker",
    "Data",
    "Event",
    "EventStore",
    "EventStoreError",
    "ExceedLimitError",
    "FrozenRegistry",
    "InvalidArguments",
    "InvalidEvent",
    "InvalidSchema",
    "InvalidSubscriber",
    "Job",
    "LimitedCapacityWorker",
    "MissingOrganization",
    "PermanentError",
    "PublishError",
    "RetryError",
    "Store",
    "Subscriber",
    "TimeLimitExceeded",
    "context",
    "current_context",
]

# Ahead of `configure`, since it may be a publish inside a transaction that first imports the app.
_after_import("sqlalchemy", lambda _: import_module("eventstore.contrib.sqlalchemy._activity"))
_after_import(
    "anyio.to_thread", lambda it: import_module("eventstore._support.owners").join_request_threads(it)
)
