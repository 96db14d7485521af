"""The writer's side of the notes: how a model differs from what its JSON reads back as."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from eventstore._events.model_notes import (
    KEYED,
    SEQUENCES,
    TIMES,
    Notes,
    dataclass_values,
    in_order,
    in_zone,
    is_dataclass,
    is_model,
    spelling,
    written_names,
)
from eventstore._support.json import NotJson

# Values of which == says everything.
_PLAIN = frozenset({str, int, float, bool, type(None), bytes, Decimal, UUID, date, timedelta})
_ABSENT = object()


def compare(sent: Any, received: Any) -> Notes | None:
    """What would make `received` the same as `sent`. Raises `NotJson` if nothing would."""
    if is_model(sent):
        return _compare_models(sent, received)
    if isinstance(sent, SEQUENCES):
        return _compare_sequences(sent, received)
    if isinstance(sent, TIMES):
        return _compare_times(sent, received)
    if isinstance(sent, KEYED):
        return _compare_members(sent, received)
    if type(sent) is type(received) and is_dataclass(sent):
        values = dataclass_values(sent)
        found = _compare_fields(values, dataclass_values(received), {name: name for name in values})
        return Notes(fields=found) if found else None
    if sent != received:
        raise _changed(sent, received)
    # In a union, a member of a StrEnum is read back as a string.
    is_lost = type(sent) is not type(received) and isinstance(sent, Enum)
    return Notes(kind=type(sent).__name__) if is_lost else None


def _compare_times(sent: datetime | time, received: object) -> Notes | None:
    if not isinstance(received, TIMES):
        raise _changed(sent, received)
    zone = sent.tzinfo.key if isinstance(sent.tzinfo, ZoneInfo) else None
    if zone or (sent.fold and sent.tzinfo is None):
        notes = Notes(zone=zone, fold=sent.fold)
        if _is_same_time(sent, in_zone(received, notes)):
            return notes
    if _is_same_time(sent, received):
        return None
    # In an hour that the clocks repeat or skip, == is false between any two tzinfo objects.
    if (
        sent.utcoffset() != sent.replace(fold=1 - sent.fold).utcoffset()
        and sent.tzinfo is not received.tzinfo
    ):
        raise NotJson(
            (),
            "would not reach subscribers unchanged: it is in an hour that the clocks repeat or skip, where "
            "it equals no time in another tzinfo. Give it a zoneinfo.ZoneInfo(name), or convert it to UTC.",
        )
    raise _changed(sent, received)


def _is_same_time(first: datetime | time, second: datetime | time) -> bool:
    # Within one zone, == takes both passes through a repeated hour for the same.
    return first == second and (first.tzinfo is not second.tzinfo or first.utcoffset() == second.utcoffset())


def _compare_sequences(sent: Any, received: Any) -> Notes | None:
    kind = None
    if type(sent) is not type(received):
        if not (isinstance(sent, list | tuple) and isinstance(received, list | tuple)):
            raise _changed(sent, received)
        kind = "tuple" if isinstance(sent, tuple) else "list"
    elif _PLAIN.issuperset(map(type, sent)) and sent == received:
        return None
    if len(sent) != len(received):
        raise _changed(sent, received)
    found = _compare_all(zip(range(len(sent)), sent, received, strict=True))
    return Notes(kind=kind, items=_runs(found.items())) if kind or found else None


def _compare_members(sent: Any, received: Any) -> Notes | None:
    is_dict = isinstance(sent, dict)
    if not issubclass(type(received), dict if is_dict else set | frozenset) or len(sent) != len(received):
        raise _changed(sent, received)
    keys: dict[Any, Notes] = {}
    if _PLAIN.issuperset(map(type, sent)):
        if not (sent.keys() == received.keys() if is_dict else sent == received):
            raise _other_members()
        if not is_dict or (_PLAIN.issuperset(map(type, sent.values())) and sent == received):
            return None
        twins: Iterable[tuple[Any, Any]] = zip(received, received, strict=True)
    else:
        twins = _twins(sent, received)
        try:
            keys = _compare_all((key, own, key) for own, key in twins)
        except NotJson:
            raise _other_members() from None
    items = (
        _compare_all(((key, sent[own], received[key]) for own, key in twins), keyed=True) if is_dict else {}
    )
    if not keys and not items:
        return None
    order = list(enumerate(in_order(received)))
    return Notes(
        keys=_runs((place, keys[key]) for place, key in order if key in keys),
        items=_runs((place, items[key]) for place, key in order if key in items),
    )


def _twins(sent: Collection[Any], received: Collection[Any]) -> list[tuple[Any, Any]]:
    """Each received key, after the one that it was sent as."""
    equal = {key: key for key in sent}
    spelt = {} if all(key in equal for key in received) else {spelling(key): key for key in sent}
    return [(equal[key] if key in equal else spelt.get(spelling(key), _ABSENT), key) for key in received]


def _compare_models(sent: BaseModel, received: Any) -> Notes | None:
    if type(sent) is not type(received) and _origin(sent) is not _origin(received):
        raise _changed(sent, received)
    model: type[BaseModel] = type(received)
    values, others = sent.__dict__, received.__dict__
    fields = extra = None
    if not (_PLAIN.issuperset(map(type, values.values())) and values == others):
        fields = _compare_fields(values, others, written_names(model))
    if sent.__pydantic_extra__ or received.__pydantic_extra__:
        extra = _compare_members(sent.__pydantic_extra__ or {}, received.__pydantic_extra__ or {})
    was_set, is_set = sent.__pydantic_fields_set__, received.__pydantic_fields_set__
    if was_set == is_set:
        return Notes(fields=fields, extra=extra) if fields or extra else None
    unset, given = _written(model, is_set - was_set), _written(model, was_set - is_set)
    return Notes(unset, given, fields=fields, extra=extra)


def _written(model: type[BaseModel], fields: set[str]) -> tuple[str, ...]:
    if not fields:
        return ()
    return tuple([written for name, written in written_names(model).items() if name in fields])


def _compare_fields(
    sent: dict[str, Any], received: dict[str, Any], names: dict[str, str]
) -> dict[str, Notes] | None:
    found = {}
    for name in names:
        value, other = sent.get(name, _ABSENT), received.get(name, _ABSENT)
        if type(value) not in _PLAIN or value != other:
            try:
                if notes := compare(value, other):
                    found[names[name]] = notes
            except NotJson as error:
                raise NotJson([name, *error.path], error.problem) from None
    return found or None


def _compare_all(parts: Iterable[tuple[Any, Any, Any]], *, keyed: bool = False) -> dict[Any, Notes]:
    found = {}
    for step, value, other in parts:
        if type(value) not in _PLAIN or value != other:
            try:
                if notes := compare(value, other):
                    found[step] = notes
            except NotJson as error:
                raise NotJson([str(step) if keyed else step, *error.path], error.problem) from None
    return found


def _runs(found: Iterable[tuple[int, Notes]]) -> list[tuple[int, int, Notes]] | None:
    runs: list[tuple[int, int, Notes]] = []
    first = end = 0
    for place, notes in found:
        if runs and place == end and notes == runs[-1][2]:
            runs[-1] = first, place - first + 1, notes
        else:
            first = place
            runs.append((first, 1, notes))
        end = place + 1
    return runs or None


def _changed(sent: object, received: object) -> NotJson:
    if isinstance(sent, Secret | SecretStr | SecretBytes):
        why = "a secret is written as asterisks. Use a plain type, and name the field in hidden_fields."
    elif isinstance(sent, float) and received is None:
        why = "JSON has no NaN or infinity. Use None or a string."
    elif type(sent) is not type(received):
        why = (
            f"it is of type {type(sent).__name__}, and would arrive as {type(received).__name__}. Declare "
            "its exact type, do not exclude it, and give a union of models a discriminator."
        )
    else:
        why = "excluded fields, and values that a validator or a serializer changes, do not survive JSON."
    return NotJson((), f"would not reach subscribers unchanged: {why}")


def _other_members() -> NotJson:
    return NotJson((), "would reach subscribers with other keys or members. Declare their exact type.")


def _origin(model: object) -> object:
    """`Box` for a `Box[int]`, which pydantic takes for the same class."""
    return getattr(model, "__pydantic_generic_metadata__", {}).get("origin") or type(model)
