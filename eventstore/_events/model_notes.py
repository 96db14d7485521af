"""What a model's JSON leaves unsaid, such as which fields were unset, and a datetime's zone.

The writer compares its model with what the JSON reads back as. A difference is either noted, for the reader
to put right, or refused. Notes are stored with events, so their names are fixed. They hold no dict's keys,
which may be hidden: the members of a dict or a set go by their place in sorted order.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Collection
from datetime import datetime, time
from functools import lru_cache
from typing import Any

import msgspec
from pydantic import BaseModel
from pydantic_core import to_json

TIMES = (datetime, time)
SEQUENCES = (list, tuple, deque)
KEYED = (dict, set, frozenset)


class Notes(msgspec.Struct, omit_defaults=True, gc=False):
    """About one value."""

    unset: tuple[str, ...] = ()
    given: tuple[str, ...] = ()  # Fields that were set, but are not written.
    zone: str | None = None
    fold: int = 0
    kind: str | None = None  # "tuple", "list", or the name of an enum.
    fields: dict[str, Notes] | None = None
    extra: Notes | None = None
    # Runs of neighbours with the same notes: the first place, how many, and the notes.
    items: list[tuple[int, int, Notes]] | None = None
    keys: list[tuple[int, int, Notes]] | None = None


def in_order(keys: Collection[Any]) -> list[Any]:
    return sorted(keys) if all(type(key) is str for key in keys) else sorted(keys, key=spelling)


def spelling(key: object) -> bytes:
    return to_json(key, fallback=str)


def is_model(value: object) -> bool:
    # Several times faster than isinstance, which asks an abstract base class.
    return BaseModel in type(value).__mro__


def is_dataclass(value: object) -> bool:
    return hasattr(type(value), "__dataclass_fields__")


def dataclass_values(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}


@lru_cache(1024)
def written_names(model: type[BaseModel]) -> dict[str, str]:
    """By a field's name, what notes call it. An alias outlives a change of the name."""
    return {name: field.serialization_alias or name for name, field in model.__pydantic_fields__.items()}
