import json

import pytest


def test_the_inbox(any_site):
    project = any_site.project
    on_sqlite = "sqlite" in any_site.settings["DATABASES"]["default"]["ENGINE"]
    any_site.python(
        """
        from eventstore.contrib.django.models import InboxRecord
        InboxRecord.objects.create(key="old", worker="gone", handled_ms=1)
        EventStore.publish_group([Paid.of("raises"), Paid.of("swallows")])
        StartOverrun.perform_async()
        slow = Paid.of("slow")
        for _ in range(3):
            EventStore.publish(slow)
        """,
        migrate=True,
    )
    worker = any_site.start("worker", "--verbose")
    project.wait_for_records(1, waiting=True)
    project.open("overrun")
    project.wait_for_records(1, died="overrun")
    if not on_sqlite:
        database = any_site.server_database
        project.wait_for(lambda: database.lock_waits() == 4, "the duplicates to wait for the first")
    project.open("slow")
    worker.wait_for_output("skips an event that is in its inbox", times=4)
    project.wait_for(lambda: len(any_site.noted()) == 2 and worker.output.count("is dead") == 5)
    assert worker.stop() == 0

    # SQLite's one lock was taken, so the job's time ran out before its handler could start.
    assert not (on_sqlite and project.records(overrun=True))
    assert sorted(any_site.noted()) == ["async slow", "sync slow"]
    deaths = sorted(
        (row["died"], row["error"].partition(":")[0]) for row in project.records() if "died" in row
    )
    assert deaths == [
        ("overrun", "TimeLimitExceeded"),
        *[("raises", "ValueError")] * 2,
        *[("swallows", "TransactionManagementError")] * 2,
    ]
    left = any_site.python(
        """
        import json
        from eventstore.contrib.django.models import InboxRecord
        print(json.dumps([names(), sorted(InboxRecord.objects.values_list("worker", flat=True))]))
        """
    )
    assert json.loads(left.stdout) == [
        ["async slow", "sync slow"],
        ["shop.workers.AsyncBook", "shop.workers.Book"],
    ]


# Not in the shop, since it needs the AsyncIO middleware.
ASYNC_ACTOR = """
import dramatiq
from kit import record
from shop.models import Entry

@dramatiq.actor(max_retries=0)
async def acount(round):
    record(round=round, count=await Entry.objects.acount())
"""

ROUND = """
from actors import acount
acount.send({0})
for _ in range(10):
    count.send({0})
    for worker in Count, AsyncCount, GuardedCount:
        worker.perform_async({0})
with transaction.atomic():
    EventStore.publish(Paid.of("round {0}"))
"""


@pytest.mark.parametrize("max_age", [None, pytest.param(0, marks=pytest.mark.thorough)])
def test_the_database_restarts_between_jobs(site, postgres, max_age):
    project = site.project
    project.write(ASYNC_ACTOR, "actors.py")
    site.set(
        DATABASES={"default": postgres.django | {"CONN_MAX_AGE": max_age}},
        EVENTSTORE={"workers": ["actors"], "middleware": ["dramatiq.middleware.AsyncIO"]},
    )
    site.python(ROUND.format(1), migrate=True)
    project.open("limit")
    worker, relay = site.start("worker", "--threads=2"), site.start("relay")

    def finish(round):
        project.wait_for_records(41, round=round)
        project.wait_for(lambda: len(site.noted()) == 2 * round)
        project.wait_for_records(1, limit_read=2 * round)
        project.wait_for(lambda: not postgres.value("SELECT count(*) FROM eventstore_outbox"))

    finish(1)
    postgres.server.restart()
    site.python(ROUND.format(2))
    finish(2)
    assert "is dead" not in worker.output
    assert "The health signal" not in worker.output
    assert relay.stop() == 0
    if max_age == 0:
        project.wait_for(lambda: postgres.connections() == 0, "every connection to be closed")
    else:
        # One for each thread that has queried, against 45 jobs since the restart.
        project.wait_for(lambda: 3 <= postgres.connections() <= 20, "a connection for each thread")


def test_data_consistency(site, postgres, replica):
    project = site.project
    site.set(DATABASES={"default": postgres.django, "copy": replica.django}, EVENTSTORE={"replica": "copy"})
    enqueue = """
        import asyncio
        with transaction.atomic():
            Entry.objects.create(name="{0}")
            Always.perform_async("{0}")
            Sticky.perform_async("{0}")
        asyncio.run(Delayed.aenqueue("{0}"))
    """

    def reads(name):
        rows = project.wait_for_records(3, job=name)
        return {row["by"]: (row["read"], row.get("then", row.get("waited"))) for row in rows}

    site.python(enqueue.format("replayed"), migrate=True)
    replica.server.catch_up()
    replica.server.pause()
    site.start("worker")
    assert reads("replayed") == {
        "Always": ("default", "default"),
        "Sticky": ("copy", "default"),
        "Delayed": ("copy", False),
    }

    signals = """
        from eventstore.contrib.postgres import ReplicationLag
        print([ReplicationLag(max_bytes=0, database=alias)() for alias in (None, "default", "copy")])
    """
    printed = site.python(enqueue.format("behind") + signals).stdout
    assert (printed.count("bytes behind"), printed.count("the database is a replica")) == (2, 1)
    assert reads("behind") == {
        "Always": ("default", "default"),
        "Sticky": ("default", "default"),
        "Delayed": ("default", True),
    }

    replica.server.kill()
    site.python(enqueue.format("down"))
    assert {read for read, _ in reads("down").values()} == {"default"}
