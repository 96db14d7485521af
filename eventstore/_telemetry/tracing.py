"""Whether the application traces. OpenTelemetry is never imported for it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from eventstore._events.cloud_event import CloudEvent
from eventstore._support.lineage import Lineage

if TYPE_CHECKING:
    from eventstore._telemetry.spans import Spans

_spans: Spans | None = None


def active_spans() -> Spans | None:
    """None until the application has set a tracer provider, which it can do only once."""
    global _spans
    if _spans is None:
        # An import alone says little, as redis-py imports the SDK wherever it is installed. The private
        # name is only a short cut past `get_tracer_provider`, which reads the environment on every call.
        api = sys.modules.get("opentelemetry.trace")
        if api is not None and getattr(api, "_TRACER_PROVIDER", api) is not None:
            from eventstore._telemetry.spans import Spans

            _spans = Spans.of_the_application()
    return _spans


# What is no event passes through these untouched, for the publisher to refuse.


def traced_event(event: CloudEvent[Any]) -> AbstractContextManager[CloudEvent[Any]]:
    spans = active_spans()
    return spans.publishing_one(event) if spans and isinstance(event, CloudEvent) else nullcontext(event)


def traced_group(events: Iterable[CloudEvent[Any]]) -> AbstractContextManager[Iterable[CloudEvent[Any]]]:
    if (spans := active_spans()) and isinstance(events, Iterable):
        events = list(events)
        if events and all(isinstance(event, CloudEvent) for event in events):
            return spans.publishing(events)
    return nullcontext(events)


def traced_jobs(worker: str, ids: Sequence[str]) -> AbstractContextManager[Lineage | None]:
    spans = active_spans()
    return spans.enqueueing(worker, ids) if spans else nullcontext()
