"""Judging an AsyncAPI document."""

import json
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import jsonschema_rs
from jsonschema import Draft7Validator


@cache
def official_schema():
    schema = json.loads((Path(__file__).parent / "asyncapi_specs" / "3.0.0.json").read_text())
    return jsonschema_rs.Draft7Validator(schema, validate_formats=True, offline=True)


def references(value):
    if isinstance(value, dict):
        if isinstance(value.get("$ref"), str):
            yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from references(item)


def check(document):
    official_schema().validate(document)
    for reference in references(document):
        assert list(reference) == ["$ref"], "AsyncAPI ignores what stands beside a $ref"
        root, *steps = reference["$ref"].split("/")
        assert root == "#"
        reduce(getitem, steps, document)
    return document


def accepts(document, type_, data):
    """Whether a reader of draft-07 takes an event with this data."""
    payload = document["components"]["messages"][type_]["payload"]
    event = {"specversion": "1.0", "id": "1", "source": "test", "type": type_, "data": data}
    return Draft7Validator(payload | {"components": document["components"]}).is_valid(event)
