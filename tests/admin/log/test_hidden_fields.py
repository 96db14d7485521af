import json
import re

import pytest
from pydantic import BaseModel, Field

from eventstore import CloudEvent, EventStore, InvalidSchema
from tests.admin.log.rig import configure, event_class, logged, subscriber
from tests.support.internals import dead_page, masked
from tests.support.kit import run_jobs

DATA = {"card": {"number": 4111111111111111, "kind": "visa"}, "people": [{"email": "o'hara@example.com"}]}


@pytest.mark.parametrize(
    ("paths", "data", "expected"),
    [
        ("a", '{"a":{"b":1},"c":1.50}', '{"a":"[hidden]","c":1.50}'),
        (
            "a.b",
            '{"a":[[{"b":1}],{"b":null},3],"b":2}',
            '{"a":[[{"b":"[hidden]"}],{"b":"[hidden]"},3],"b":2}',
        ),
        ("*.b", '{"x": {"b": 1}, "y": "b"}', '{"x":{"b":"[hidden]"},"y":"b"}'),
        ("a", '[{"\\u0061":1}]', '[{"a":"[hidden]"}]'),
    ],
)
def test_paths(paths, data, expected):
    wire = f'{{"id":"1","data":{data}}}'.encode()
    assert masked(wire, paths).decode() == f'{{"hiddenfields":"{paths}","id":"1","data":{expected}}}'
    assert masked(wire, "absent") == wire


def test_no_command_or_log_shows_them_but_handlers_and_replays_get_them(cli, unconfigured, caplog):
    Paid, seen = event_class("paid", hidden_fields=["card.number", "people.email"]), []

    def handle(self, event):
        seen.append(event.data)
        raise ValueError(f"declined: {event.data}")

    configure(
        (subscriber("a", handle, retries=0), Paid),
        (subscriber("b"), Paid, {"when": lambda event: {}[event.data["people"][0]["email"]]}),
    )
    EventStore.publish(event := Paid(data=DATA))
    run_jobs()
    cli("replay", "--to", "a", "--yes")
    run_jobs()
    assert seen == [DATA, DATA]
    assert "KeyError: " in caplog.text and "ValueError: [hidden]" in caplog.text
    assert "4111111111" not in caplog.text and "hara@" not in caplog.text
    assert "eventstore replay" in cli("publish", "-", input=cli("log", "--json").stdout, exits=1).stderr
    assert "4111" not in repr(event).replace(event.id, "")

    unconfigured.forget()
    assert logged(cli)[0]["data"]["card"] == {"number": "[hidden]", "kind": "visa"}
    assert len(json.loads(cli("dead", "list", "--json").stdout)) == 3
    for command in (["log"], ["explain", event.id], ["dead", "list"], ["dead", "show", "--all"]):
        output = cli(*command).output + cli(*command, "--json").output
        assert "[hidden]" in output
        assert "4111111111" not in output and "hara@" not in output


def test_a_field_that_is_hidden_later_is_hidden_in_what_was_logged_before(cli):
    configure()
    EventStore.publish(event_class()(data={"token": "s3cret"}))
    _Later = event_class(hidden_fields=["token"])
    assert logged(cli)[0]["data"] == {"token": "[hidden]"}


@pytest.mark.parametrize("log_max_bytes", [0, 100_000])
def test_a_field_that_is_hidden_later_hides_the_messages_of_earlier_errors(cli, unconfigured, log_max_bytes):
    def handle(self, event):
        raise ValueError(f"refused {event.data['token']}")

    Ping, worker = event_class(), subscriber("a", handle, retries=0)
    configure((worker, Ping), log_max_bytes=log_max_bytes)
    EventStore.publish(event := Ping(data={"token": "s3cret"}))
    run_jobs()
    assert "refused s3cret" in cli("dead", "list").stdout

    unconfigured.forget()
    configure((worker, event_class(hidden_fields=["token"])))
    for command in (["dead", "list"], ["dead", "show", "--all"], ["explain", event.id, "--search-jobs"]):
        output = cli(*command, "--json").stdout
        assert "[hidden]" in output and "s3cret" not in output
    assert [job.error_message for job in dead_page(10).jobs] == ["[hidden]"]
    assert dead_page(10, error="s3c").jobs == []
    assert "refused s3cret" in cli("dead", "show", "--all", "--reveal").stdout


def test_they_are_inherited_and_checked_against_the_schema(unconfigured):
    class Login(BaseModel):
        api_key: str = Field(alias="apiKey")

    class Base(CloudEvent):
        event_category = "test"
        hidden_fields = ["password"]

    def define(paths):
        return type("E", (Base,), {"event_type": "e", "data_schema": Login, "hidden_fields": paths})

    assert define(["apiKey"])._definition.hidden_fields == "apiKey,password"
    with pytest.raises(InvalidSchema, match='Did you mean "apiKey"'):
        define(["api_key"])
    for wrong in ("apiKey", ["a..b"], [1]):
        with pytest.raises(InvalidSchema, match="must be a list of paths"):
            define(wrong)


def test_a_path_is_checked_step_by_step(unconfigured):
    class Card(BaseModel):
        number: str

    class Payment(BaseModel):
        card: Card | None
        spares: list[Card]
        by_name: dict[str, Card]
        extra: dict
        refund: "Payment | None"

    for schema in (Payment, Payment.model_json_schema()):
        for path in (
            "card.number",
            "spares.number",
            "by_name.x.number",
            "*.number",
            "extra.x.y",
            "refund.card",
        ):
            assert event_class(data_schema=schema, hidden_fields=[path])._definition.hidden_fields == path
        for path, owner in (
            ("number", "data"),
            ("card.card", "data.card"),
            ("by_name.*.nr", "data.by_name.*"),
        ):
            with pytest.raises(InvalidSchema, match=re.escape(f"no property of {owner} in")):
                event_class(data_schema=schema, hidden_fields=[path])
