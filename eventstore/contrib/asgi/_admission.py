"""Which envelopes from outside become events."""

import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from eventstore._events import envelope
from eventstore._events.cloud_event import (
    CloudEvent,
    definition_of,
    from_envelope,
    is_abstract,
    read_envelope,
)
from eventstore._support.hiding import MARK
from eventstore._support.names import describe
from eventstore.contrib.asgi._callers import Caller
from eventstore.contrib.asgi._http import Refusal
from eventstore.errors import ConfigurationError, ExceedLimitError, InvalidEvent, MissingOrganization

logger = logging.getLogger("eventstore.http")

T = TypeVar("T")
U = TypeVar("U")


class Admission:
    def __init__(self, classes: Collection[type[CloudEvent[Any]]], *, trust_identity: bool) -> None:
        if not isinstance(classes, list | tuple | set | frozenset) or not classes:
            raise ConfigurationError("events must list the event classes that callers may publish.")
        if not isinstance(trust_identity, bool):
            raise ConfigurationError(f"trust_identity must be True or False, got {describe(trust_identity)}.")
        self._trust_identity = trust_identity
        self._by_type: dict[str, type[CloudEvent[Any]]] = {}
        for cls in classes:
            if not (isinstance(cls, type) and issubclass(cls, CloudEvent) and not is_abstract(cls)):
                raise ConfigurationError(f"events holds {describe(cls)}. List only concrete event classes.")
            self._by_type |= dict.fromkeys(definition_of(cls).types, cls)

    def read(self, caller: Caller, text: bytes) -> CloudEvent[Any]:
        attributes, data, wire = read_envelope(text)
        cls = self._by_type.get(attributes["type"])
        if cls is None:
            # With no suggestion, and no word on whether the application has such a type.
            raise Refusal(403, f"The type {attributes['type'][:200]!r} is not among this endpoint's events.")
        if MARK in attributes:
            raise Refusal(400, f"{MARK} marks a masked copy from the event log. Send the original.")
        attributes = caller._vouch_for(attributes, trusted=self._trust_identity)
        try:
            # Written anew, so that no reader can find an attribute that was given twice and not checked.
            return from_envelope(cls, attributes, data, envelope.amend(wire, attributes))
        except (InvalidEvent, ExceedLimitError):
            raise
        except Exception as error:  # Its message may quote the payload.
            logger.warning("%s raised %s while reading an event.", cls.__name__, type(error).__name__)
            raise Refusal(
                400, f"{cls.__name__} cannot read the data. Check that it fits the version in dataschema."
            ) from None


def all_or_none(step: Callable[[T], U], items: Sequence[T], *, is_batch: bool) -> list[U]:
    """Takes every item through `step`, or raises one `Refusal` that names each item that failed."""
    results: list[U] = []
    refusals: dict[int, Refusal] = {}
    for index, item in enumerate(items):
        try:
            results.append(step(item))
        except Refusal as refusal:
            refusals[index] = refusal
        except MissingOrganization:
            refusals[index] = Refusal(
                400, "organizationid is required: every event here has an organization."
            )
        except (InvalidEvent, ExceedLimitError) as error:
            refusals[index] = Refusal(413 if isinstance(error, ExceedLimitError) else 400, str(error))
    if not refusals:
        return results
    index, first = next(iter(refusals.items()))
    if not is_batch:
        raise first
    raise Refusal(
        first.status,
        f"Nothing was published. At index {index}: {first.detail}",
        errors=[{"index": at, "status": each.status, "detail": each.detail} for at, each in refusals.items()],
    )
