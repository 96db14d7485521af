"""Payloads of plain JSON values, checked against a JSON Schema."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from eventstore._support import json
from eventstore._support.json import NotJson
from eventstore._support.names import did_you_mean

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_TYPE_NAMES = {
    "array": "an array",
    "boolean": "a boolean",
    "integer": "an integer",
    "null": "null",
    "number": "a number",
    "object": "an object",
    "string": "a string",
}
_JSON_TYPES = {
    list: "array",
    bool: "boolean",
    int: "integer",
    type(None): "null",
    float: "number",
    dict: "object",
    str: "string",
}
_MASK = "<value>"


def compile_schema(schema: Any) -> Validator:
    from jsonschema_rs import validator_for

    return validator_for(schema, validate_formats=True, offline=True, mask=_MASK)


class JsonSchemaPayload:
    """Raises `NotJson`, with the path, for a schema or a payload that is wrong."""

    def __init__(self, schema: object) -> None:
        _, self.schema = json.round_trip(schema, convert=True)
        try:
            self._validator = compile_schema(self.schema)
        except ValueError as error:
            raise _malformed(error) from None

    @cached_property
    def declared_names(self) -> set[str]:
        lists = (node.get(key) for node in json.objects_in(self.schema) for key in ("properties", "required"))
        return {str(name) for names in lists if isinstance(names, dict | list) for name in names}

    def dump(self, data: object, older_notes: str | None = None) -> tuple[bytes, Any, None]:
        text, copy = json.round_trip(data, convert=True)
        return text, self.load(copy), None

    def makes_up_values(self, value: Any) -> bool:
        return False

    def load(self, value: Any, notes: str | None = None) -> Any:
        if not self._validator.is_valid(value):
            raise _explain(next(iter(self._validator.iter_errors(value))), value)
        return value


def _leaves(error: ValidationError) -> Iterator[ValidationError]:
    if error.kind.name not in ("anyOf", "oneOf"):
        yield error
        return
    branches: Any = error.kind.as_dict().get("context", ())
    for branch in branches:
        for cause in branch:
            yield from _leaves(cause)


def _path(steps: json.Path, value: Any) -> json.Path:
    """The validator gives a key of digits as an integer."""
    path: list[str | int] = []
    for step in steps:
        path.append(step if isinstance(value, list) else str(step))
        value = value[int(step)] if isinstance(value, list) else (value or {}).get(str(step))
    return path


def _explain(error: ValidationError, value: object) -> NotJson:
    # Among alternatives, the one that got furthest is nearly always the one that was meant.
    causes = list(_leaves(error)) or [error]
    cause = max(causes, key=lambda cause: (len(cause.instance_path), cause.kind.name != "type"))
    path, kind = _path(cause.instance_path, value), cause.kind.name
    details: dict[str, Any] = cause.kind.as_dict()
    if kind == "type":
        rivals: list[Any] = [
            each.kind.as_dict() for each in causes if each.instance_path == cause.instance_path
        ]
        expected = dict.fromkeys(_TYPE_NAMES[name] for rival in rivals for name in rival["types"])
        found = _TYPE_NAMES[_JSON_TYPES[type(cause.instance)]]
        return NotJson(path, f"must be {' or '.join(expected)}, got {found}")
    if kind == "required":
        return NotJson([*path, details["property"]], "is required")
    if kind in ("additionalProperties", "unevaluatedProperties"):
        return NotJson([*path, details["unexpected"][0]], "is not allowed: the schema has no such property")
    if kind == "format":
        return NotJson(path, f'must have the format "{details["format"]}"')
    if kind == "const":
        return NotJson(path, f"must be {json.encode(details['expected_value']).decode()}")
    if kind == "falseSchema":
        return NotJson(path, "is not allowed by the schema")
    if kind == "enum":
        return NotJson(path, f"must be one of {json.encode(details['options']).decode()}")
    if kind == "propertyNames":
        problem = f"has a key that {details['error'].message.removeprefix(f'{_MASK} ')}"
        return NotJson(path, problem, 'has a key that does not fit the schema\'s "propertyNames"')
    if cause.message.startswith(f"{_MASK} "):
        return NotJson(path, cause.message.removeprefix(f"{_MASK} "))
    return NotJson(path, f"does not fit the schema: {cause.message}", f'does not fit the schema\'s "{kind}"')


def _malformed(error: Any) -> NotJson:
    path = getattr(error, "instance_path", ())
    message = getattr(error, "message", str(error))
    if "is not present in a registry" in message:
        return NotJson(path, 'has a $ref to another document, and none is fetched. Copy it into "$defs".')
    if "type" in path[-2:] and isinstance(error.instance, str) and error.instance not in _TYPE_NAMES:
        suggestion = did_you_mean(error.instance, _TYPE_NAMES)
        return NotJson(path, f'is "{error.instance}".{suggestion} Choose from {", ".join(_TYPE_NAMES)}.')
    if _MASK in message:
        # A schema is code, not a payload, so it may be quoted.
        message = message.replace(_MASK, json.encode(error.instance).decode()[:80])
    return NotJson(path, f"is malformed: {message}")
