import json
from typing import Annotated, Literal

import pytest
from jsonschema import Draft7Validator
from pydantic import BaseModel, Field

from eventstore import CloudEvent, EventStore, InvalidEvent
from tests.admin.catalog.documents import accepts, check, official_schema
from tests.support.commands import answer
from tests.support.shared_data import DATA, needs_shared_data

pytestmark = pytest.mark.usefixtures("unconfigured")

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def event_class(schema, name="happened"):
    attributes = {"event_category": "test", "event_type": name, "data_schema": schema}
    return type("ThingHappenedEvent", (CloudEvent,), attributes | {"__qualname__": "<locals>.Thing"})


def document():
    EventStore.configure([])
    return check(answer("catalog"))


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]
    friends: list["Dog"] = []


class Home(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    guest: Cat = Field(Cat(kind="cat"), description="Beside a $ref")
    place: tuple[int, str] | None = Field(None, alias="where")


# Each is a schema, data that fits it, and data that does not.
CASES = {
    "pydantic": (
        Home,
        [{"pet": {"kind": "dog", "friends": [{"kind": "dog"}]}, "where": [1, "a"]}],
        [
            {"pet": {"kind": "dog", "friends": [{"kind": "cat"}]}},
            {"pet": {"kind": "cat"}, "where": ["a", 1]},
            {"pet": {"kind": "cat"}, "guest": {"kind": "dog"}},
        ],
    ),
    "a tuple": ({"prefixItems": [INTEGER], "items": STRING}, [[1], [1, "a"]], [["a"], [1, 2]]),
    "a tuple in draft 7": (DRAFT_7 | {"items": [INTEGER], "additionalItems": False}, [[1]], [[1, 2]]),
    "beside a $ref": ({"$ref": "#/$defs/n", "minimum": 5, "$defs": {"n": INTEGER}}, [5], [4, "a"]),
    "beside a $ref in draft 7": (
        DRAFT_7 | {"items": {"$ref": "#/definitions/n", "minimum": 5}, "definitions": {"n": INTEGER}},
        [[4]],
        [["a"]],
    ),
    "itself": ({"type": "array", "items": {"$ref": "#"}}, [[[], [[]]]], [[[1]]]),
    "anchors and ids": (
        {
            "$id": "https://example.com/root",
            "properties": {"a": {"$ref": "#number"}, "b": {"$ref": "parts/inner"}},
            "$defs": {
                "n": INTEGER | {"$anchor": "number"},
                "inner": {"$id": "parts/inner", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": STRING}},
            },
        },
        [{"a": 1, "b": ["a"]}],
        [{"a": "a"}, {"b": [1]}],
    ),
    "a dynamic reference": (
        {"$dynamicAnchor": "tree", "type": "array", "items": {"$dynamicRef": "#tree"}},
        [[[]]],
        [[1]],
    ),
    "awkward names of parts": (
        {
            "prefixItems": [{"$ref": "#/$defs/a%20b"}, {"$ref": "#/$defs/a_b"}, {"$ref": "#/$defs/c~1d"}],
            "$defs": {"a b": INTEGER, "a_b": STRING, "c/d": False},
        },
        [[1, "a"]],
        [["a"], [1, 1], [1, "a", 1]],
    ),
    "properties named like keywords": (
        {"properties": {"$id": INTEGER, "schema": STRING, "enum": {"$ref": "#/properties/$id"}}},
        [{"$id": 1, "schema": "a", "enum": 1}],
        [{"$id": "a"}, {"enum": "a"}],
    ),
    "dependents": (
        {"dependentRequired": {"a": ["b"]}, "dependentSchemas": {"a": {"required": ["c"]}}},
        [{}, {"a": 1, "b": 1, "c": 1}],
        [{"a": 1, "b": 1}, {"a": 1, "c": 1}],
    ),
    "keywords of other tools": (INTEGER | {"discriminator": {"propertyName": "a"}, "schema": 1}, [1], ["a"]),
    "an optional contains": ({"type": "array", "contains": STRING, "minContains": 0}, [[1]], [1]),
    "an empty enum": ({"items": {"enum": []}}, [[]], [[1]]),
    "bounds in draft 4": (DRAFT_4 | {"minimum": 1, "exclusiveMinimum": True}, [2], [1]),
    "anything": (True, [1, {}], []),
}


@pytest.mark.parametrize(("schema", "good", "bad"), CASES.values(), ids=CASES)
def test_the_document_takes_the_data_that_the_event_takes(schema, good, bad):
    cls = event_class(schema)
    described = document()
    for data in good:
        cls(data=data)
        assert accepts(described, cls.type, data)
    for data in bad:
        with pytest.raises(InvalidEvent):
            cls(data=data)
        assert not accepts(described, cls.type, data)


def test_parts_of_one_name_in_two_events_stay_apart():
    one, two = (
        event_class({"items": {"$ref": "#/$defs/id"}, "$defs": {"id": part}}, name)
        for name, part in (("a", INTEGER), ("a.id", STRING))
    )
    described = document()
    assert [accepts(described, one.type, data) for data in ([1], ["a"])] == [True, False]
    assert [accepts(described, two.type, data) for data in ([1], ["a"])] == [False, True]


def test_the_official_schema_can_refuse():
    _kept = event_class(INTEGER)
    described = document()
    described["components"]["schemas"]["test.happened"]["type"] = "whole number"
    assert not official_schema().is_valid(described)


@needs_shared_data
def test_real_schemas_from_github():
    paths = sorted((DATA / "github").glob("*.schema.json"))
    classes = [event_class(json.loads(p.read_text()), p.name.removesuffix(".schema.json")) for p in paths]
    described = document()
    assert len(described["channels"]) == len(paths) > 0
    verdicts = []
    for path, cls in zip(paths, classes, strict=True):
        original = Draft7Validator(cls.data_schema)
        example = json.loads(path.with_name(path.name.replace(".schema.", ".examples.")).read_text())[0]
        # Some of GitHub's own examples do not fit its schemas.
        for data in (example, example | {"sender": {"id": "one"}}):
            verdicts.append(original.is_valid(data))
            assert accepts(described, cls.type, data) == verdicts[-1], path.name
    assert set(verdicts) == {True, False}
