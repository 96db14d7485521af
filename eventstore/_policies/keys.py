"""Ordering and deduplication: the keys that a job carries, worked out where it is queued."""

import hashlib
import inspect
import os
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import msgspec

from eventstore._event.cloud_event import CloudEvent
from eventstore._storage.records import EVENTS, Ticket
from eventstore._support import json
from eventstore._support.durations import milliseconds
from eventstore._support.hiding import NOTES
from eventstore._support.lineage import current_lineage
from eventstore.errors import InvalidArguments

# The running job, if it has a deduplication key. What it queues is no duplicate of itself.
lock_holder: ContextVar[str | None] = ContextVar("eventstore_lock_holder", default=None)


def with_keys(worker: Any, ticket: Ticket, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Ticket:
    """Raises whatever the worker's own key methods raise."""
    instance = worker()
    order = _call(instance, "ordering_key", args, kwargs) if worker._is_ordered else None
    same = _call(instance, "deduplication_key", args, kwargs) if worker.deduplicate else None
    ordering, duplicate = digest(worker, "ordering_key", order), digest(worker, "deduplication_key", same)
    if ordering and worker.previous_names:
        aliases = tuple(digest(worker, "ordering_key", order, name) for name in worker.previous_names)
        ticket = msgspec.structs.replace(ticket, aliases=aliases)
    if duplicate is None:
        return msgspec.structs.replace(ticket, ordering_key=ordering)
    # Running once more is `until_executing` plus a line: the duplicate is let in, and waits its turn.
    rerun, lifetime = worker.rerun_if_deduplicated, worker.deduplicate_for
    return msgspec.structs.replace(
        ticket,
        ordering_key=ordering or (duplicate if rerun else None),
        deduplication_key=duplicate,
        arguments_digest=None if (arguments := _arguments(worker, args, kwargs)) == duplicate else arguments,
        queued_by=lock_holder.get(),
        locks_until_executed=worker.deduplicate == "until_executed" and not rerun,
        lock_ms=0 if lifetime is None else milliseconds(lifetime, "deduplicate_for"),
    )


def _arguments(worker: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    try:
        return digest(worker, "deduplication_key", default_deduplication_key(worker, args, kwargs))
    except InvalidArguments:  # Only a Dramatiq encoder can carry them, so they are taken to differ.
        return os.urandom(16).hex()


def default_deduplication_key(worker: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
    """The same work for another organization is no duplicate."""
    if worker._kind == EVENTS:
        event: CloudEvent[Any] = args[0]
        # Two patches may differ only in what they leave unset.
        notes = [event._attributes[NOTES]] if NOTES in event._attributes else []
        return [event.type, event.subject, event.get_data(), event.organization_id, *notes]
    organization = (current_lineage.get() or {}).get("organizationid")
    given, parameters = worker._signature.bind(*args, **kwargs).arguments, worker._signature.parameters
    # Passing a default is the same job as leaving it out.
    return [
        {name: value for name, value in given.items() if not _is_default(value, parameters[name])},
        organization,
    ]


def _is_default(value: object, parameter: inspect.Parameter) -> bool:
    return type(value) is type(parameter.default) and value == parameter.default


def _call(instance: Any, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
    worker, function = type(instance), getattr(instance, method)
    if len(args) + len(kwargs) < len(worker._signature.parameters):
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError:
            # It asks for an argument that the caller left to the handler's default.
            call = worker._signature.bind(*args, **kwargs)
            call.apply_defaults()
            args, kwargs = call.args, call.kwargs
    return function(*args, **kwargs)


def digest(worker: Any, method: str, key: object, name: str | None = None) -> str | None:
    if key is None:
        return None
    try:
        plain = json.round_trip(key, convert=True)[1]
    except json.NotJson as error:
        raise InvalidArguments(f"{worker.__name__}.{method}: {error.at('its result')}") from None
    # An id is one key whether it comes as 7 or as "7".
    text = json.encode_sorted(
        [name or worker.worker_name, method, str(plain) if type(plain) is int else plain]
    )
    return hashlib.blake2b(text, digest_size=16).hexdigest()
