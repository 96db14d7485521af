from datetime import date

import pytest
from pydantic import BaseModel, field_validator

from eventstore import CloudEvent, Event
from eventstore.testing import event_with_schema

SCHEMA = {
    "type": "object",
    "required": ["id"],
    "additionalProperties": False,
    "properties": {
        "id": {"type": "integer"},
        "email": {"type": "string", "format": "email"},
        "price": {"type": "number", "multipleOf": 0.01},
        "name": {"type": "string", "pattern": r"^\p{Letter}+$"},
        "code": {"type": "string", "pattern": r"^\d+$"},
        "mark": {"type": "string", "pattern": r"^\D$"},
    },
}


class Priced(CloudEvent):
    event_category, event_type, data_schema = "shop", "priced", SCHEMA


class LegacyPriced(Event):
    schema = SCHEMA


class Sale(BaseModel, extra="forbid"):
    id: int
    day: date | None = None

    @field_validator("id")
    @classmethod
    def is_not_unlucky(cls, id):
        assert id != 13
        return id


class Sold(CloudEvent[Sale]):
    event_category, event_type = "shop", "sold"


@pytest.mark.parametrize("cls", [Priced, LegacyPriced, Sold])
def test_a_true_description_passes(cls):
    assert (
        event_with_schema(cls, valid_data={"id": 1}, missing_required=["id"], invalid_types={"id": "x"})
        is True
    )


@pytest.mark.parametrize("cls", [Priced, LegacyPriced, Sold])
@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"valid_data": {}}, "valid_data was refused.*data.id is required"),
        ({"missing_required": ["di"]}, "'di', which is not in valid_data"),
        ({"invalid_types": {"id": 2}}, "'id' = 2 was accepted"),
        ({"invalid_types": {"di": "x"}}, "misspelt"),
    ],
)
def test_a_false_description_fails(cls, description, message):
    with pytest.raises(AssertionError, match=message):
        event_with_schema(cls, **{"valid_data": {"id": 1}} | description)


def test_a_model_may_be_the_valid_data_and_have_validators():
    sale = Sale(id=1, day=date(2024, 5, 1))
    assert event_with_schema(Sold, valid_data=sale, missing_required=["id"], invalid_types={"id": 13})
    with pytest.raises(AssertionError, match="without 'day' was accepted"):
        event_with_schema(Sold, valid_data=sale, missing_required=["day"])


def test_a_value_that_any_schema_refuses_proves_nothing():
    with pytest.raises(AssertionError, match="not JSON"):
        event_with_schema(Priced, valid_data={"id": 1}, invalid_types={"id": {1}})


def test_validators_that_disagree_fail():
    # Python's \d takes any script's digits, and JSON Schema's takes only ASCII.
    digit = "\N{ARABIC-INDIC DIGIT THREE}"
    with pytest.raises(AssertionError, match="jsonschema accepts it"):
        event_with_schema(Priced, valid_data={"id": 1}, invalid_types={"code": digit})
    with pytest.raises(AssertionError, match=r"jsonschema refuses it at \$.mark"):
        event_with_schema(Priced, valid_data={"id": 1, "mark": digit})


def test_known_gaps_of_the_second_validator_fail_nothing():
    invalid = {"email": "two@@example.com", "price": 19.999, "name": "1"}
    assert event_with_schema(Priced, valid_data={"id": 1, "price": 19.99}, invalid_types=invalid)
    assert event_with_schema(Priced, valid_data={"id": 1, "name": "Åse"}, missing_required=["id"])
