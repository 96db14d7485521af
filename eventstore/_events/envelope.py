"""The CloudEvents 1.0 envelope: its attributes, and its structured JSON form."""

from __future__ import annotations

import base64
import os
import re
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from eventstore._events.json_schema import compile_schema
from eventstore._support import json
from eventstore._support.hiding import NOTES
from eventstore._support.json import NotJson
from eventstore.errors import ExceedLimitError

if TYPE_CHECKING:
    from jsonschema_rs import Validator

Attributes = dict[str, Any]

_TEXT = {"type": "string", "minLength": 1, "pattern": "^[^\\u0000-\\u001f\\u007f-\\u009f]*$"}
_TEXT_RULE = "must be a string that is not empty and has no control characters"
_CORE: dict[str, tuple[dict[str, Any], str]] = {
    "specversion": ({"const": "1.0"}, 'must be "1.0"'),
    "id": (_TEXT, _TEXT_RULE),
    "type": (_TEXT, _TEXT_RULE),
    "source": (
        {"type": "string", "minLength": 1, "format": "uri-reference"},
        'must be a URI reference, such as "projects/1". Escape other text with urllib.parse.quote',
    ),
    "subject": (_TEXT, _TEXT_RULE),
    "time": (
        {"type": "string", "format": "date-time", "pattern": "^[0-9]{0,3}[1-9]"},
        "must be a datetime with a time zone, or an RFC 3339 timestamp",
    ),
    "dataschema": ({"type": "string", "format": "uri"}, "must be an absolute URI"),
    "datacontenttype": (_TEXT, _TEXT_RULE),
}
OWN_ATTRIBUTES = frozenset({*_CORE, NOTES})
_EXTENSION_NAME = re.compile("[a-z0-9]+")
_JSON_MEDIA_TYPE = re.compile(r"[^/]+/([^;]*\+)?json\s*(;.*)?", re.IGNORECASE)


@cache
def _validator() -> Validator:
    return compile_schema(
        {
            "properties": {name: schema for name, (schema, _) in _CORE.items()},
            "additionalProperties": {
                "type": ["string", "boolean", "integer"],
                "pattern": _TEXT["pattern"],
                "minimum": -(2**31),
                "maximum": 2**31 - 1,
            },
        }
    )


def new_id() -> str:
    """A random UUID, in a quarter of the time that the `uuid` module takes."""
    digits = os.urandom(16).hex()
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


def now() -> str:
    try:
        return json.encode(datetime.now(UTC))[1:-1].decode()
    except TypeError:  # The encoder refuses a subclass, which freezegun puts in datetime's place.
        return json.timestamp(datetime.now(UTC))


def checked(given: Attributes) -> Attributes:
    """Some of an envelope's attributes, in their JSON form. Raises `NotJson`."""
    for name, value in given.items():
        if type(value) is not str or type(name) is not str or not value.isascii():
            given = json.round_trip(given, convert=True)[1]
            break
    _check_values(given)
    return given


def check_attributes(attributes: Attributes) -> None:
    """Raises `NotJson`, whose path is the attribute's name."""
    _check_values(attributes)
    for name in ("specversion", "id", "source", "type"):
        if name not in attributes:
            raise NotJson([name], "is required")


def _check_values(attributes: Attributes) -> None:
    is_plain = attributes.keys() <= _CORE.keys() and {*map(type, attributes.values())} == {str}
    for name, value in () if is_plain else attributes.items():
        if name not in _CORE and not _EXTENSION_NAME.fullmatch(name):
            raise NotJson([name], "is not a CloudEvents attribute name. Use only a-z and 0-9.")
        # The validator takes 1.0 for an integer, and fails on a value that is nested deeply.
        if type(value) is not str and type(value) not in (int, bool):
            raise _wrong_value(name)
    if not _validator().is_valid(attributes):
        raise _wrong_value(str(next(iter(_validator().iter_errors(attributes))).instance_path[0]))


def _wrong_value(name: str) -> NotJson:
    other = "must be a boolean, a 32-bit integer, or a string with no control characters"
    return NotJson([name], _CORE[name][1] if name in _CORE else other)


def check_size(text: bytes | str, event_name: str) -> None:
    try:
        json.require_small(text)
    except json.TooLarge as error:
        raise ExceedLimitError(error.at(event_name)) from None


def write(attributes: Attributes, data: bytes) -> bytes:
    return b'%b,"data":%b}' % (json.encode(attributes)[:-1], data)


def amend(wire: bytes, attributes: Attributes) -> bytes:
    """The same envelope on one line, with these attributes. The data keeps its own spelling of numbers."""
    content = {name: raw for name, raw in json.split_members(wire).items() if name in ("data", "data_base64")}
    if bytes(content.get("data_base64", b"")) == b"null":
        del content["data_base64"]
    return msgspec.json.format(json.encode(attributes | content), indent=-1)


def read(wire: bytes) -> tuple[Attributes, Any, bytes]:
    """Returns an envelope's attributes, its data, and its JSON on one line with no null attribute."""
    attributes = json.decode(wire)
    if not isinstance(attributes, dict):
        raise NotJson((), "must be a JSON object")
    untidy = b"\n" in wire or b"\r" in wire or None in attributes.values()
    if attributes.get("data_base64") is not None:
        data = _binary_data(attributes)
    else:
        data = attributes.pop("data", None)
        try:
            json.require_shallow(data, wire)
        except NotJson as error:
            raise NotJson(["data"], error.problem) from None
    if untidy:
        attributes = {name: value for name, value in attributes.items() if value is not None}
    check_attributes(attributes)
    return attributes, data, amend(wire, attributes) if untidy else wire


def _binary_data(members: dict[str, Any]) -> bytes:
    if "data" in members:
        raise NotJson(["data_base64"], "cannot stand beside data. Keep one of them.")
    try:
        return base64.b64decode(members.pop("data_base64"), validate=True)
    except (TypeError, ValueError):
        raise NotJson(["data_base64"], "must be a base64 string") from None


def holds_json(attributes: Attributes) -> bool:
    media_type = attributes.get("datacontenttype", "application/json")
    return media_type == "application/json" or _JSON_MEDIA_TYPE.fullmatch(media_type) is not None


def parse_time(text: str) -> datetime:
    # RFC 3339 allows lower case and a leap second; Python reads neither.
    return datetime.fromisoformat(re.sub(r"(:\d\d):60", r"\1:59", text.upper(), count=1))
