import copy
import json
import pickle
from datetime import UTC, datetime
from enum import Enum
from types import SimpleNamespace
from uuid import UUID

import pytest
from cloudevents.core.bindings import http, kafka
from cloudevents.core.formats.json import JSONFormat

from eventstore import CloudEvent, Event, InvalidSchema
from tests.events.kinds import envelope, event_class, refusal
from tests.support.internals import envelope_module
from tests.support.shared_data import DATA, needs_shared_data

read = CloudEvent.from_json


class Paid(CloudEvent):
    type_prefix = "com.example"
    schema_base = "https://example.com/schemas/"
    event_category = "shop"
    event_type = "paid"
    data_schema = {"type": "object"}


class Legacy(Event):
    schema = {"required": ["id"]}


@needs_shared_data
def test_real_envelopes_round_trip_and_the_sdk_reads_them():
    paths = sorted((DATA / "cloudevents" / "valid").glob("*.json"))
    assert len(paths) == 16
    for path in paths:
        expected = {k: v for k, v in json.loads(path.read_bytes()).items() if v is not None or k == "data"}
        event = read(path.read_bytes())
        assert json.loads(event.to_json()) == expected
        theirs = JSONFormat().read(None, event.to_json())
        assert (theirs.get_id(), theirs.get_data()) == (expected["id"], expected.get("data"))


@needs_shared_data
def test_the_real_invalid_envelope_is_refused():
    [path] = (DATA / "cloudevents" / "invalid").glob("*.json")
    assert "is not a CloudEvents attribute name" in refusal(read, path.read_bytes())


@pytest.mark.parametrize(
    ("write", "parse"),
    [
        (http.to_binary, http.from_http),
        (http.to_structured, http.from_http),
        (kafka.to_binary, kafka.from_kafka),
        (kafka.to_structured, kafka.from_kafka),
    ],
)
def test_the_sdk_bindings_carry_our_event(write, parse):
    event = Paid(data={"é": [1, None]}, subject="orders/1", current_user=7)
    assert parse(write(event, JSONFormat()), JSONFormat()).get_attributes() == event.get_attributes()
    assert parse(write(event, JSONFormat()), JSONFormat()).get_data() == event.data


def test_names_and_defaults():
    event = Paid(data={})
    assert (event.type, event.source, event.subject) == ("com.example.shop.paid", "shop", None)
    assert event.dataschema == "https://example.com/schemas/shop/paid/v1.0"
    assert (event.correlation_id, event.causation_id, event.extensions) == (event.id, None, {})
    assert event_class(version=2).dataschema == "urn:eventstore:shop:ordered:v2.0"
    assert Legacy(data={"id": 1}).type == f"{__name__}.Legacy"
    assert refusal(Legacy, {}) == "Legacy: data.id is required"
    assert "is abstract" in refusal(CloudEvent, {})


def test_users_and_organizations_are_string_ids():
    plan = Enum("Tenant", {"MAIN": "main"}, type=str).MAIN
    event = Paid.build_cloud_event(
        source="p/1", event_data={}, current_user=SimpleNamespace(id=2**40), organization=plan
    )
    assert event.extensions == {"authtype": "app_user", "authid": str(2**40), "organizationid": "main"}
    assert "saved object" in refusal(Paid, {}, current_user=SimpleNamespace(id=None))


def test_binary_null_and_absent_data_stay_apart():
    assert read(envelope(data_base64="AP8=")).data == b"\0\xff"
    assert json.loads(read(envelope(data=None)).to_json())["data"] is None
    assert "data" not in json.loads(read(envelope(subject=None)).to_json())
    assert read(envelope(data=None)) != read(envelope())
    assert read(envelope()).time is None


def test_a_leap_second_is_kept_on_the_wire():
    event = read(envelope(time="2016-12-31T23:59:60Z") + "\r")
    assert event.time == datetime(2016, 12, 31, 23, 59, 59, tzinfo=UTC)
    assert event.to_json().endswith(b'23:59:60Z"}')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *[(envelope(**{n: "a:b\n"}), f"{n} must be") for n in ("id", "source", "subject", "dataschema", "x")],
        (envelope(time="2020-01-01T00:00:00Z\n"), "time must be"),
        (envelope(id=None), "id is required"),
        (envelope(x=2**31), "32-bit"),
        (envelope(x=1.0), "32-bit"),
        (envelope()[:-1] + ',"x":' + "[" * 400 + "]" * 400 + "}", "32-bit"),
        (envelope(**{"x\n": 1}), "attribute name"),
        (envelope(data_base64="!"), "base64 string"),
        (envelope(data_base64="", data=1), "beside data"),
        ("[]", "JSON object"),
        (b"\xff", "not valid JSON"),
        ({}, "takes bytes or a string"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_envelopes_are_refused(text, message):
    assert message in refusal(read, text)


def test_bad_extensions_are_refused():
    assert "must be a dict" in refusal(Paid, {}, extensions=["a"])
    assert "reserved" in refusal(Paid, {}, extensions={"id": "a"})


def test_an_event_is_a_value():
    data = {"items": [1]}
    event = Paid(data=data, id="1")
    data["items"].append(2)
    assert event.data == event.event_data == {"items": [1]}
    event.data.clear()
    for twin in (pickle.loads(pickle.dumps(event)), copy.copy(event), copy.deepcopy(event)):
        assert (twin, hash(twin), twin.data) == (event, hash(event), {"items": [1]})
    assert repr(event) == "Paid(id='1', source='shop', data={'items': [1]})"
    assert read(envelope(data={"a": 1, "b": 2})) == read(envelope(data={"b": 2, "a": 1}))
    assert read(envelope(data=1)) != read(envelope(data=True))
    with pytest.raises(AttributeError):
        event.id = "2"


def test_older_versions_and_names_are_brought_up_to_date():
    old = event_class(event_type="bought")(data={"n": 1})
    upcast = classmethod(lambda cls, data, version: {"count": data["n"], "was": version})
    new = event_class({"required": ["count"]}, version=2, previous_types=[old.type], upcast=upcast)
    event = new.from_json(old.to_json())
    assert (event.id, event.type, event.data) == (old.id, "shop.ordered", {"count": 1, "was": 1})
    assert new.from_json(event.to_json()) == event
    assert "has version 2; this code reads 1" in refusal(event_class().from_json, event.to_json())
    assert "type must be" in refusal(Paid.from_json, event.to_json())


@pytest.mark.parametrize(
    "wrong",
    [
        {"version": 0},
        {"event_category": None},
        {"schema_base": "x"},
        {"previous_types": "a"},
        {"source": "a"},
    ],
    ids=str,
)
def test_a_wrong_declaration_fails_when_the_class_is_defined(wrong):
    assert f"Ordered.{next(iter(wrong))} " in refusal(event_class, kind=InvalidSchema, **wrong)


def test_an_event_is_given_a_random_uuid_and_the_present_time():
    before = datetime.now(UTC)
    events = [Paid(data={}) for _ in range(200)]

    assert len({event.id for event in events}) == len(events)
    assert all(str(UUID(event.id, version=4)) == event.id for event in events)
    assert before <= events[0].time <= datetime.now(UTC)


def test_an_event_is_made_under_a_frozen_clock(monkeypatch):
    class Frozen(datetime):
        """As freezegun's is."""

        @classmethod
        def now(cls, tz=None):
            return cls(2024, 1, 1, tzinfo=tz)

    monkeypatch.setattr(envelope_module, "datetime", Frozen)
    assert json.loads(Paid(data={}).to_json())["time"] == "2024-01-01T00:00:00Z"


@pytest.mark.parametrize("value", ["acme", 7])
def test_an_extension_may_be_named_by_a_string_enum(value):
    name = Enum("Name", {"TENANT": "tenant"}, type=str).TENANT
    assert read(Paid(data={}, extensions={name: value}).to_json()).extensions == {"tenant": value}
