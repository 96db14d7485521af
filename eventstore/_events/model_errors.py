"""pydantic's errors in our words: the path in the data, what was expected, and no value."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, PydanticKnownError
from pydantic_core.core_schema import ErrorType

from eventstore._support import json
from eventstore._support.json import NotJson, Path

_EXPECTATION = re.compile(r"(?:Input|String|List|Tuple|Set|Dictionary|Value|Data|Decimal input|URL) should ")


def explain(error: ValidationError, data: object) -> NotJson:
    first = error.errors(include_url=False)[0]
    if first["type"] == "recursion_loop":
        return json.too_deep()
    if first["type"] == "missing":
        return NotJson([*_path(first["loc"][:-1], data), *first["loc"][-1:]], "is required")
    return NotJson(_path(first["loc"], data), _problem(first), _discreet_problem(first["type"]))


def _path(location: Path, data: Any) -> Path:
    """Leaves out pydantic's steps that are not in the data, such as the member of a union."""
    path: list[str | int] = []
    for step in location:
        in_list = isinstance(data, list | tuple) and isinstance(step, int) and step < len(data)
        if in_list or (isinstance(data, Mapping) and step in data):
            path.append(step if in_list else str(step))
            data = data[step]
    return path


def _problem(error: ErrorDetails) -> str:
    message, context = error["msg"], error.get("ctx", {})
    if error["type"] == "union_tag_invalid":
        return f"must be tagged as one of {context['expected_tags']}"
    if expectation := _EXPECTATION.match(message):
        # A parser's remark may quote the input.
        return "must " + message[expectation.end() :].removesuffix(f", {context.get('error')}")
    # So may a validator's own text, whole or in part.
    values = set(_scalars(error["input"]))
    parts = {part for part in context.values() if isinstance(part, str) and any(part in v for v in values)}
    spellings = {form for value in values | parts for form in (value, repr(value)[1:-1], value.strip())}
    for text in sorted(filter(None, spellings), key=len, reverse=True):
        if text.lower() in message.lower():
            pattern = re.escape(text) if len(text) > 3 else rf"(?<!\w){re.escape(text)}(?!\w)"
            message = re.sub(pattern, "\0", message, flags=re.IGNORECASE)
    return "is invalid: " + message.removeprefix("Value error, ").replace("\0", "<value>")


def _discreet_problem(kind: Any) -> str:
    """From the kind of error alone, since a validator chooses the text, the context and even the kind."""
    if kind in ("value_error", "assertion_error") or kind not in get_args(ErrorType):
        return "was refused by a validator, whose message is not shown because the event has hidden_fields"
    with suppress(TypeError):  # Its text needs a context.
        message = PydanticKnownError(kind).message()
        if expectation := _EXPECTATION.match(message):
            return "must " + message[expectation.end() :]
    return f"is invalid: {kind}"


def _scalars(value: Any) -> Iterator[str]:
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if not isinstance(value, BaseModel | Mapping | list | tuple | set | frozenset):
            yield str(value)
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, BaseModel):
                pending.extend((value.__dict__ | (value.model_extra or {})).values())
            else:
                pending.extend(value.values() if isinstance(value, Mapping) else value)
