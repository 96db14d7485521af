import json
from collections import Counter

import pytest

from eventstore import ApplicationWorker, ConfigurationError, CronjobWorker, EventStore
from tests.support.apps import app
from tests.support.servers import RedisServer, leftover_keys


def worker(name="SomeTaskWorker", base=ApplicationWorker, **attributes):
    return type(name, (base,), {"__module__": "shop", "perform": lambda self: None, **attributes})


@pytest.mark.parametrize(
    ("query", "matches"),
    [
        ("*", True),
        ("urgency=high", True),
        ("urgency=low,throttled", False),
        ("urgency!=low,throttled", True),
        ("feature_category=ci&resource_boundary=cpu", True),
        ("feature_category=ci & resource_boundary=memory", False),
        ("urgency=high|urgency=low&feature_category=mail", True),
        ("urgency=low&feature_category=ci|tags=none", False),
        ("tags=b,c", True),
        ("tags!=b,c", False),
        ("has_external_dependencies=false", True),
        ("worker_name=shop.SomeTaskWorker", True),
        ("worker_name=SomeTaskWorker", True),
        ("name=batch:some_task", True),
        ("name=some_task", True),
        ("queue_namespace!=batch", False),
    ],
)
def test_queries(unconfigured, query, matches):
    cls = worker(
        urgency="high",
        feature_category="ci",
        resource_boundary="cpu",
        tags=["a", "b"],
        queue_namespace="batch",
    )
    EventStore.configure([], routing_rules=[(query, "matched"), ("*", "other")])
    assert cls.queue == ("matched" if matches else "other")


def test_own_queue_then_rules_then_namespace_then_urgency(unconfigured):
    workers = [
        worker("A", queue="mine", tags=["routed"]),
        worker("HTTPExportWorker", tags=["routed"]),
        worker("SomeTaskWorker", CronjobWorker),
        worker("D", urgency="high"),
        worker("E", urgency="throttled"),
        worker("F"),
    ]
    EventStore.configure([], routing_rules=[("tags=routed", None)])
    assert [cls.queue for cls in workers] == [
        "mine",
        "http_export",
        "cronjob:some_task",
        "urgent",
        "throttled",
        "default",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"routing_rules": [("urgncy=high", "q")]}, 'Did you mean "urgency"'),
        ({"routing_rules": [("urgency=hgih", "q")]}, 'Did you mean "high"'),
        ({"routing_rules": [("urgency", "q")]}, "Write attribute=a,b"),
        ({"routing_rules": [("tags=a,", "q")]}, "Write attribute=a,b"),
        ({"routing_rules": [("tags=a&", "q")]}, "Write attribute=a,b"),
        ({"routing_rules": [("", "q")]}, "Write attribute=a,b"),
        ({"routing_rules": [("tags==a", "q")]}, "Write attribute=a,b"),
        ({"routing_rules": [("*", "a b")]}, "has the queue"),
        ({"routing_rules": ["*"]}, r"Give \(query, queue\)"),
        ({"routing_rules": [("*", "q", "mial")], "shards": {"mail": "unix:///none"}}, 'Did you mean "mail"'),
        ({"routing_rules": [("*", "q", "redis://:secret@host")]}, "names a shard that"),
        ({"shards": {"default": "unix:///none"}}, "is the Redis at url="),
        ({"shards": {"mail": "http://:secret@host"}}, "cannot be read"),
    ],
)
def test_a_bad_rule_or_shard_fails_at_configure(unconfigured, options, message):
    with pytest.raises(ConfigurationError, match=message) as caught:
        EventStore.configure([], **options)
    assert "secret" not in str(caught.value)


def test_weights_share_a_busy_worker_and_starve_no_queue(project):
    project.write(
        app("""
        class Heavy(ApplicationWorker):
            queue, weight = "heavy", 4
            def perform(self):
                timed(lambda: time.sleep(0.003), queue=self.queue)

        class Light(Heavy):
            queue, weight = "light", 1

        EventStore.configure([])
    """)
    )
    project.python("for worker in Heavy, Light: worker.bulk_perform_async([()] * 1000)")
    project.worker("--threads", 1)
    shares = Counter(row["queue"] for row in project.wait_for_records(600)[:600])
    assert shares["heavy"] > shares["light"] * 1.5 > 30


SHARDED = """
    class Home(Subscriber):
        def handle_event(self, event):
            record(by="home", n=event.data["n"])

    class Mailer(Subscriber):
        tags, retries = ["mail"], 0
        def handle_event(self, event):
            record(by="mail", n=event.data["n"])
            assert event.data["n"] != 1

    EventStore.configure(
        subscribing(Mailer, Home), shards={{"mail": "{url}"}}, routing_rules=[("tags=mail", "mail", "mail")]
    )
"""


def test_shards_are_served_together_and_one_that_is_down_costs_only_its_own(project, redis_server):
    with RedisServer() as mail:
        project.write(app(SHARDED.format(url=mail.url)))
        project.python("ping(n=1)")
        assert (
            mail.client.llen("eventstore:queue:mail")
            == redis_server.client.llen("eventstore:queue:default")
            == 1
        )
        assert json.loads(project.ask("status", "--json").stdout)["ready"] == 2

        worker = project.worker()
        project.wait_for(lambda: mail.client.zcard("eventstore:dead"))
        assert "1" in project.ask("dead", "delete", "--worker", "Mailer", "--yes").stdout

        mail.kill()
        result = project.python("""
            try:
                ping(n=2)
            except PublishError as error:
                print(error.missed, error)
        """)
        assert result.stdout.startswith("""('app.Mailer',) The shard "mail" missed app.Mailer.""")
        project.wait_for_records(1, by="home", n=2)
        status = project.cli("status", "--json", check=False)
        assert (status.returncode, list(json.loads(status.stdout)["unreachable"])) == (1, ["mail"])

        mail.start()
        project.python("ping(n=3)")
        project.wait_for_records(1, by="mail", n=3)
        worker.stop()
        assert leftover_keys(mail) == leftover_keys(redis_server) == []
