"""No refusal of an event that has hidden fields quotes one."""

import traceback
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, create_model
from pydantic_core import PydanticCustomError, PydanticKnownError

from eventstore import InvalidEvent
from tests.events.kinds import envelope, event_class

CARD = "4111222233334444"


def discreet_refusal(call, *args):
    with pytest.raises(InvalidEvent) as caught:
        call(*args)
    error = caught.value
    assert (error.__cause__, error.__context__) == (None, None)
    shown = "".join(traceback.format_exception(error)) + repr(vars(error))
    assert CARD[:6] not in shown and CARD[-6:] not in shown
    return str(error)


def raising(make):
    def fail(value):
        raise make(value)

    return fail


def checked_by(make):
    return Annotated[str, AfterValidator(raising(make))]


class Closed(BaseModel, extra="forbid"):
    number: int = 0


@pytest.mark.parametrize(
    ("annotation", "value", "start"),
    [
        (checked_by(lambda v: ValueError(f"ends in {v[-6:]}")), CARD, "data.card was refused by a validator"),
        (checked_by(lambda v: AssertionError(v[:6])), CARD, "data.card was refused"),
        (checked_by(lambda v: PydanticCustomError("own", f"Input should not be {v}")), CARD, "data.card was"),
        (checked_by(lambda v: PydanticCustomError("int_type", v)), CARD, "data.card must be a valid integer"),
        (checked_by(lambda v: PydanticKnownError("less_than", {"lt": v})), CARD, "data.card is invalid"),
        (checked_by(KeyError), CARD, "checking its data raised KeyError in fail, at line"),
        (checked_by(InvalidEvent), CARD, "checking its data raised InvalidEvent"),
        (Annotated[str, Field(max_length=3)], CARD, "data.card is invalid: string_too_long"),
        (dict[str, list[Closed]], {CARD: [{"number": "x"}]}, "data.card.*[0].number must be a valid integer"),
        (dict[int, int], {int(CARD): "x"}, "data.card.* must be"),
        (Closed, {CARD: 1}, "data.card.* is invalid"),
    ],
)
def test_a_models_refusal(annotation, value, start):
    cls = event_class(create_model("Model", card=annotation), hidden_fields=["card"])
    assert discreet_refusal(cls, {"card": value}).startswith(f"Ordered: {start}")
    assert discreet_refusal(cls.from_json, envelope(data={"card": value})).startswith(f"Ordered: {start}")


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Annotated[str, PlainSerializer(raising(ValueError))], CARD),
        (dict[int, Any], {int(CARD): {1}}),
        (dict[str, float], {CARD: float("nan")}),
    ],
)
def test_a_model_that_cannot_be_written(annotation, value):
    cls = event_class(create_model("Model", card=annotation), hidden_fields=["card"])
    assert discreet_refusal(cls, {"card": value}).startswith("Ordered: data.card")


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"additionalProperties": {"type": "string"}}, {CARD: 1}),
        ({"additionalProperties": False, "properties": {"a": {}}}, {CARD: 1}),
        ({"additionalProperties": False}, {CARD: 1}),
        ({"unevaluatedProperties": False}, {CARD: 1}),
        ({"propertyNames": {"maxLength": 2}}, {CARD: 1}),
        ({"propertyNames": False}, {CARD: 1}),
        ({"unevaluatedItems": False}, [CARD]),
        ({"uniqueItems": True}, [CARD, CARD]),
        ({"not": {}}, CARD),
        ({"oneOf": [{}, {}]}, CARD),
        ({"maximum": 1}, int(CARD)),
    ],
)
def test_a_schemas_refusal(schema, value):
    cls = event_class({"properties": {"card": schema}}, hidden_fields=["card"])
    assert discreet_refusal(cls, {"card": value}).startswith("Ordered: data.card")
    assert discreet_refusal(cls.from_json, envelope(data={"card": value})).startswith("Ordered: data.card")


def test_what_is_no_json():
    cls = event_class(hidden_fields=["card"])
    assert "data.*.* is of type set" in discreet_refusal(cls, {"card": {CARD: {1}}})
    assert "surrogate" in discreet_refusal(cls, {"card": CARD + "\ud800"})
    assert "not valid JSON" in discreet_refusal(cls.from_json, b'{"data": "%b\xff"}' % CARD.encode())


def test_an_upcast_that_raises():
    old = event_class()(data={"card": CARD})
    cls = event_class(version=2, hidden_fields=["card"], upcast=lambda self, data, _: {}[data["card"]])
    assert "raised KeyError" in discreet_refusal(cls.from_json, old.to_json())


def test_the_envelope_repeats_no_key():
    cls = event_class(create_model("Model", card=dict[str, Closed]), hidden_fields=["card"])
    assert cls(data={"card": {CARD: {}}}).to_json().count(CARD.encode()) == 1
