import json
import time

import dramatiq
import pytest
from dramatiq.brokers.redis import RedisBroker

from tests.support.internals import ExternalQueues, ImportLedger
from tests.support.kit import RedisTrouble, advance_clock
from tests.support.servers import RedisServer
from tests.support.stored import listen, take_all
from tests.support.waiting import wait_for

NOTHING = {"ready": 0, "scheduled": 0, "dead": 0, "unreadable": 0, "remaining": 0}


@pytest.fixture
def stock(redis_server):
    return RedisBroker(client=redis_server.client, maintenance_chance=0)


def send(stock, *numbers, queue="default", delay=None, **options):
    for number in numbers:
        stock.enqueue(dramatiq.Message(queue, "add", (number,), {}, options), delay=delay)


def imported(cli, *options, exits=0):
    return json.loads(cli("queues", "import", "--json", *options, exits=exits).stdout)


def numbers(jobs):
    return [dramatiq.Message.decode(body).args[0] for _, _, body in jobs]


def finish_all(link):
    """As a worker would, so that no trace is left to recognize a second copy by."""
    jobs = take_all(link, "default")
    listen(link, "default").fetch([], 0, done=[id for id, _, _ in jobs])
    return numbers(jobs)


def test_queued_jobs_move_in_order_and_leave_nothing_behind(cli, link, stock):
    send(stock, *range(450))
    send(stock, "x" * 3_000_000, "y" * 2_000, queue="odd.msgs")
    assert imported(cli) == NOTHING | {"ready": 452}
    assert imported(cli) == NOTHING
    assert numbers(take_all(link, "default")) == list(range(450))
    assert numbers(take_all(link, "odd.msgs")) == ["x" * 3_000_000, "y" * 2_000]
    assert stock.client.keys("dramatiq:*") == [b"dramatiq:__heartbeats__"]


def test_a_delayed_job_keeps_its_due_time(cli, link, stock):
    eta = stock.enqueue(dramatiq.Message("mail", "add", (1,), {}, {"retries": 2}), delay=600_000).options[
        "eta"
    ]
    assert imported(cli) == NOTHING | {"scheduled": 1}
    assert stock.client.zrange("eventstore:scheduled", 0, -1, withscores=True)[0][1] == eta
    advance_clock(link, 600_000)
    ((_, ticket, body),) = take_all(link, "mail")
    message = dramatiq.Message.decode(body)
    assert (message.queue_name, message.options, ticket.failures) == ("mail", {"retries": 2}, 2)


def test_unacked_jobs_wait_until_their_worker_is_dead(cli, link, stock):
    send(stock, 1, 2, 3)
    send(stock, 4, delay=600_000)
    stock.do_fetch("default", 2)
    stock.do_fetch("default.DQ", 1)
    result = cli("queues", "import", "--worker-timeout", "1h", exits=1)
    assert result.stdout.startswith("Imported 1 job: 1 ready")
    assert "Dramatiq still has 3 jobs" in result.stderr
    stock.client.zadd("dramatiq:__heartbeats__", {stock.broker_id: time.time() * 1000 - 61_000})
    assert imported(cli) == NOTHING | {"ready": 2, "scheduled": 1}
    assert sorted(numbers(take_all(link, "default"))) == [1, 2, 3]
    assert stock.client.keys("dramatiq:*") == [b"dramatiq:__heartbeats__"]


def test_dead_letters_and_garbage_reach_the_dead_set(cli, link, stock):
    trace = 'Traceback (most recent call last):\n  File "a.py", line 1\n    go()\nshop.NoStock: of: tea\n'
    send(stock, 1, retries=20, traceback=trace)
    consumer = stock.consume("default")
    consumer.nack(next(consumer))
    stock.client.zadd(
        "dramatiq:default.XQ", dict.fromkeys(stock.client.zrange("dramatiq:default.XQ", 0, 0), 1e12)
    )
    send(stock, 2)
    stock.do_enqueue("default", b"\xff", b"\xfe not json")
    stock.do_enqueue("default", "wrong", dramatiq.Message("default", 5, (), {}, {}).encode())
    stock.client.rpush("dramatiq:default", "an id with no message")
    send(stock, 3, eta="soon")

    assert imported(cli) == NOTHING | {"ready": 2, "dead": 1, "unreadable": 2}
    assert numbers(take_all(link, "default")) == [2, 3]
    letter, *garbage = json.loads(cli("dead", "show", "--all", "--json").stdout)
    assert letter.items() >= {"worker": "add", "args": [1], "attempts": 21, "traceback": trace}.items()
    assert (letter["error_class"], letter["error_message"]) == ("NoStock", "of: tea")
    assert letter["died_at"] == "2001-09-09T01:46:40Z"
    assert "\\xfe not json" in [job["raw"] for job in garbage]


def test_another_server_and_only_the_namespace_that_was_named(cli, link):
    with RedisServer() as source:
        for number, namespace in enumerate(("old[1]", "old1", "old[1]:staging", "dramatiq")):
            send(RedisBroker(client=source.client, namespace=namespace), number)
        assert imported(cli, "--from", source.url, "--from-namespace", "old[1]") == NOTHING | {"ready": 1}
        assert len(source.client.keys("*.msgs")) == 3
    assert numbers(take_all(link, "default")) == [0]


@pytest.mark.parametrize(
    "step", [(ImportLedger, "write"), (ExternalQueues, "remove")], ids=lambda step: step[1]
)
def test_an_import_that_is_cut_short_loses_and_repeats_nothing(cli, link, stock, monkeypatch, step):
    def fail(*arguments):
        raise RedisTrouble("Cut off.")

    send(stock, *range(250))
    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        cli("queues", "import", exits=1)
    assert stock.client.hlen("dramatiq:default.msgs") == 250
    ran = finish_all(link)
    imported(cli)
    assert sorted(ran + finish_all(link)) == list(range(250))


def test_an_import_that_is_overtaken_repeats_nothing(cli, link, stock, monkeypatch):
    ran, write = [], ImportLedger.write

    def overtaken(*arguments):
        monkeypatch.setattr(ImportLedger, "write", write)
        imported(cli)
        ran.extend(finish_all(link))
        return write(*arguments)

    send(stock, *range(250))
    monkeypatch.setattr(ImportLedger, "write", overtaken)
    assert imported(cli) == NOTHING
    assert sorted(ran + finish_all(link)) == list(range(250))


def test_follow_moves_the_broker_option_jobs_to_a_real_worker(project, stock, redis_server):
    project.write("""
        import os, dramatiq
        from dramatiq.brokers.redis import RedisBroker
        from eventstore import *
        from kit import record

        class Paid(CloudEvent):
            event_category, event_type, data_schema = "shop", "paid", {"type": "object"}

        class Ledger(Subscriber):
            queue_namespace = "money"

            def handle_event(self, event):
                record(what=len(event.data["text"]))

        class Export(ApplicationWorker):
            def perform(self, what):
                record(what=what)

        class Shop(BaseSubscriptions):
            def register(self):
                self.store.subscribe(Ledger, to=Paid, when=lambda event: event.data["text"])

        old = RedisBroker(url=os.environ["EVENTSTORE_URL"]) if "OLD" in os.environ else None
        EventStore.configure([Shop], broker=old)
        actor = dramatiq.actor(lambda what: record(what=what), actor_name="add")
    """)
    follower = project.start("eventstore", "queues", "import", "--follow")
    project.start("eventstore", "worker")
    send(stock, "first")
    project.wait_for_records(1)
    source = """
        EventStore.publish_group([Paid(data={"text": "x" * size}) for size in (1, 200_000)])
        EventStore.publish(Paid(data={}))
        Export.perform_in(0.2, "later")
        Export.actor.send("sent")
    """
    project.python(source, env={"OLD": "1"})
    assert {row["what"] for row in project.wait_for_records(5)} == {"first", 1, 200_000, "later", "sent"}
    wait_for(lambda: not redis_server.client.keys("dramatiq:*.msgs"))
    assert follower.stop() == 0
    assert "Imported 5 jobs: 3 ready, 1 scheduled, 1 dead" in follower.output
    (error,) = redis_server.client.hvals("eventstore:errors")
    assert json.loads(error)["type"] == "KeyError"
