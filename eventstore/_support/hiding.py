"""Keeps an event's `hidden_fields` out of whatever is shown. They travel as one string of dotted paths."""

from collections.abc import Sequence

import msgspec

from eventstore._support import json

# The attribute that marks a masked copy, so that nobody publishes it for the real thing.
MARK = "hiddenfields"
MASK = "[hidden]"
# The attribute that says what a model's JSON leaves unsaid. It may tell of a hidden value.
NOTES = "pydanticnotes"


def joined(*hidden_fields: str) -> str:
    return ",".join(dict.fromkeys(path for each in hidden_fields if each for path in each.split(",")))


def masked(wire: bytes, hidden_fields: str) -> bytes:
    """An envelope with `MASK` for each hidden value. All else keeps its spelling."""
    if not hidden_fields:
        return wire
    found = False

    def mask(value: msgspec.Raw, paths: Sequence[Sequence[str]]) -> object:
        nonlocal found
        if not all(paths):
            found = True
            return MASK
        opening = bytes(value)[:1] if paths else b""
        if opening == b"[":
            return [mask(item, paths) for item in json.split_items(value)]
        if opening == b"{":
            return {
                name: mask(member, [path[1:] for path in paths if path[0] in (name, "*")])
                for name, member in json.split_members(value).items()
            }
        return value

    paths = [path.split(".") for path in hidden_fields.split(",")]
    members = {
        name: mask(raw, paths) if name == "data" else raw for name, raw in json.split_members(wire).items()
    }
    members.pop(NOTES, None)
    return json.encode({MARK: hidden_fields} | members) if found else wire
