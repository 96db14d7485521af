"""A rolling deploy, with real processes of commit 44d9efc."""

import json
from collections import Counter
from pathlib import Path

import pytest

from tests.support.kit import cancel
from tests.support.projects import NOT_INSTALLED
from tests.support.releases import unpack_first
from tests.support.servers import leftover_keys
from tests.support.storage import link_to, open_lease, read, take


@pytest.fixture
def old(tmp_path_factory):
    """The environment of a process of that release."""
    pytest.importorskip("redis", minversion="8.2")  # That release requires it.
    if not unpack_first(folder := tmp_path_factory.mktemp("released")):
        pytest.skip("This checkout does not have commit 44d9efc.")
    return {"PYTHONPATH": f"{NOT_INSTALLED}{folder}", "PYTHONDONTWRITEBYTECODE": ""}


def cancel_a_job_whose_process_is_lost(project, link):
    """Whoever ends that lease puts the job back, if it does not know of cancelling."""
    project.python("Plain.perform_async('cancelled')")
    [id] = take(open_lease(link, "lost"))
    assert cancel(link, id)
    read(link, "ZADD", "leases", 0, "lost")


def test_each_release_runs_what_it_understands(project, redis_server, old):
    def ran(stem):
        rows = (row for row in project.records() if row["name"].startswith(stem))
        return Counter(row["release"] for row in rows)

    def held():
        return sum(map(redis_server.client.zcard, redis_server.client.keys("eventstore:held:*")))

    project.write(Path(__file__).with_name("beside.py").read_text())
    link = link_to(redis_server)
    cancel_a_job_whose_process_is_lost(project, link)
    link.close()
    old_worker = project.worker(env=old)
    project.python(
        "queue_for_anyone('any', 3); queue_for_the_new('new', 2); Expiring.perform_async('doomed')"
    )
    project.wait_for(lambda: (held(), len(project.records())) == (12, 9), "the old worker to meet every job")
    assert ran("") == ran("any") == {"old": 9}

    # A backlog that both meet. None of it may end up where only the new worker can reach it.
    project.ask("defer", "app.Limited")
    new_worker = project.worker()
    project.python("queue_for_anyone('both', 40); queue_for_the_new('later', 10)")
    project.wait_for_records(9 + 12 + 80 + 60)
    project.wait_for(lambda: redis_server.client.hlen("eventstore:jobs") == 41, "the rest to be acked")
    assert (ran("new"), ran("later"), ran("20")) == ({"new": 10}, {"new": 50}, {"new": 12})
    status = json.loads(project.cli("status", "--json", env=old).stdout)
    assert (status["waiting"], status["held"], status["dead"]) == (40, 0, 1)
    assert "app.Expiring" in project.cli("dead", "list", env=old).stdout

    assert new_worker.stop() == 0
    project.ask("resume", "app.Limited")
    project.ask("dead", "delete", "--all", "--yes")
    project.wait_for(lambda: ran("both limited") == {"old": 40}, "the old worker to finish alone")
    assert old_worker.stop() == 0
    names = [row["name"] for row in project.records()]
    assert len(names) == len(set(names)) == 201
    assert "cancelled" not in names
    assert leftover_keys(redis_server) == ["eventstore:laned"]  # Counts of 0, which a new worker clears.
