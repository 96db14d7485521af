import json

import pytest
from sqlalchemy import create_engine

from eventstore import EventStore, PublishError
from eventstore.contrib.sqlalchemy import metadata
from tests.admin.log.rig import (
    configure,
    event_class,
    next_millisecond,
    numbers,
    states,
    subscriber,
)
from tests.support.commands import published
from tests.support.internals import Filter, Replay, current_app
from tests.support.kit import run_jobs


def recorder(name, seen, **attributes):
    return subscriber(name, lambda self, event: seen.append((name, event.data["n"])), **attributes)


def test_only_that_subscriber_gets_them_through_its_condition_after_a_confirmation(cli):
    Ping, Pong, seen = event_class(), event_class("pong"), []
    odd = {"when": lambda event: event.data["n"] % 2, "delay": 3600}
    configure((recorder("odd", seen), [Ping, Pong], odd), (recorder("other", seen), Ping))
    events = [Ping(data={"n": n}) for n in range(5)]
    EventStore.publish_group(events)
    EventStore.publish(Pong(data={"n": 7}))
    run_jobs()
    seen.clear()
    assert cli("replay", "--to", "odd").stdout == "Replayed 0 events to odd.\n"  # Its delayed jobs have them.
    cli("jobs", "remove", "odd")

    refused = cli("replay", "--to", "odd", input="n\n", exits=1)
    assert "6 events in the log match, and its condition skips 3" in refused.stderr
    assert "Replay 3 events to odd, 100 a second?" in refused.stderr
    assert "Pass --yes" in cli("replay", "--to", "odd", exits=2).stderr
    assert cli("replay", "--to", "Odd", "--dry-run").stdout == "Would replay 3 events to odd.\n"
    run_jobs()
    assert seen == []

    result = cli("replay", "--to", "odd", "--type", "PingEvent", "--since", "2h", "--yes", "--json")
    assert (json.loads(result.stdout)["replayed"], json.loads(result.stdout)["skipped"]) == (2, 3)
    assert "reaches back only to" in result.stderr
    run_jobs()
    assert seen == [("odd", 1), ("odd", 3)]
    assert states(cli, events[1])[-1] == ("odd", "done")
    assert sorted(numbers(cli)) == [0, 1, 2, 3, 4, 7]
    assert published() == {"test.ping": 5, "test.pong": 1}
    assert "It takes test.ping" in cli("replay", "--to", "other", "--type", "test.pong", exits=2).stderr
    assert 'Did you mean "other"' in cli("replay", "--to", "othre", exits=2).stderr


def test_events_that_deduplication_merges_away_do_not_count_as_replayed(cli):
    Ping, seen = event_class(), []
    by_parity = {"deduplicate": "until_executed", "deduplication_key": lambda _, event: event.data["n"] % 2}
    configure((recorder("a", seen, **by_parity), Ping))
    EventStore.publish_group([Ping(data={"n": n}) for n in range(5)])
    run_jobs()
    seen.clear()

    result = cli("replay", "--to", "a", "--yes")
    assert result.stdout == "Replayed 2 events to a. Deduplication merged 3 more into other jobs.\n"
    assert "It deduplicates" in result.stderr
    assert "changed its answer" not in result.stderr
    run_jobs()
    assert sorted(seen) == [("a", 3), ("a", 4)]

    EventStore.publish(Ping(data={"n": 6}))  # Its job stands for 0, 2 and 4.
    counts = json.loads(cli("replay", "--to", "a", "--yes", "--json").stdout)
    assert [counts[name] for name in ("replayed", "deduplicated", "pending", "skipped")] == [1, 4, 1, 0]
    run_jobs()
    assert sorted(seen[2:]) == [("a", 3), ("a", 6)]


def test_the_rate_is_bounded_and_what_it_causes_is_not_replayed(cli, redis_server):
    Ping, now, sent = event_class(), [0.0], []
    configure((subscriber("a"), Ping))
    EventStore.publish_group([Ping(data={}) for _ in range(100)])
    run_jobs()
    for count in Replay("a", Filter()).run(40, lambda: now[0], lambda pause: now.append(now.pop() + pause)):
        sent += [round(now[0], 6)] * count
        EventStore.publish(Ping(data={}))
    assert len(sent) == 100
    assert {round(later - earlier, 6) for earlier, later in zip(sent, sent[40:], strict=False)} == {1.0}


def test_events_that_leave_the_log_after_the_count_are_still_replayed(cli, redis_server):
    Ping, seen = event_class(), []
    configure((recorder("a", seen), Ping))
    EventStore.publish_group([Ping(data={"n": n}) for n in range(3)])
    cli("jobs", "remove", "a")
    replay = Replay("a", Filter())
    assert replay.counts.replayed == 3
    redis_server.client.delete("eventstore:log")
    assert sum(replay.run(1_000_000)) == 3
    run_jobs()
    assert seen == [("a", 0), ("a", 1), ("a", 2)]


@pytest.mark.parametrize("groups", [[[0], [1], [2]], [[0], [1, 2, 3]]])
def test_a_replay_that_is_cut_off_says_where_to_go_on_from(cli, redis_server, monkeypatch, groups):
    Ping, seen = event_class(), []
    configure((recorder("a", seen), Ping))
    for group in groups:
        next_millisecond(redis_server)
        EventStore.publish_group([Ping(data={"n": n}) for n in group])
    cli("jobs", "remove", "a")
    courier = type(current_app().client)
    send, sent = courier.send, []

    def fail_once(self, jobs):
        sent.append(jobs)
        if len(sent) == 3:
            raise PublishError("Redis is away.")
        return send(self, jobs)

    monkeypatch.setattr(courier, "send", fail_once)
    error = cli("replay", "--to", "a", "--yes", "--rate", 39, exits=1).stderr
    assert "Redis is away.\nReplayed 2 of" in error
    cli("replay", "--to", "a", "--yes", *error.partition(" use ")[2].split())
    run_jobs()
    assert [n for _, n in seen] == [n for group in groups for n in group]


def test_an_inbox_skips_what_it_has_seen_unless_forced(cli, tmp_path):
    Ping, seen, url = event_class(), [], f"sqlite:///{tmp_path}/db"
    metadata.create_all(engine := create_engine(url))
    engine.dispose()
    configure((recorder("a", seen, inbox=True), Ping), database_url=url)
    EventStore.publish(Ping(data={"n": 1}))
    run_jobs()
    EventStore.publish(Ping(data={"n": 2}))
    cli("jobs", "remove", "a")
    for flags, expected in ((["--force"], [1, 1, 2]), ([], [1, 1, 2]), (["--force"], [1, 1, 2, 1, 2])):
        cli("replay", "--to", "a", "--yes", *flags)
        run_jobs()
        assert [n for _, n in seen] == expected
