"""Each release beside the one before, as real processes under load: forwards, back, and forwards again."""

import json
from pathlib import Path

import pytest

from tests.admin.upgrades.stored import states
from tests.support.servers import leftover_keys

ROUND = "Published a round."
# Only a recipe's last step needs --accept.
LAST_STEPS = {3: ["argument-removed", "argument-required", "property-removed", "property-required"]}


class Release:
    """One release's worker and publisher."""

    def __init__(self, project, number):
        self.project, self.number, self.env = project, number, {"RELEASE": str(number)}
        self.worker = project.start("eventstore", "worker", "--processes", 1, env=self.env)
        self.publisher = project.start(
            "python", "-c", "import app; app.publish_until_stopped()", env=self.env
        )
        self.worker.wait_for_output("Ready:")

    def publish_more(self):
        self.publisher.wait_for_output(ROUND, self.publisher.output.count(ROUND) + 2)

    def take_over_from(self, other):
        """Both run side by side. The other's publisher outlasts its worker, so this one gets its jobs."""
        self.publish_more()
        other.publish_more()
        assert other.worker.stop() == 0
        other.publish_more()
        assert other.publisher.stop() == 0
        return self


def check_against_the_last_release(project, number):
    def cli(release, *arguments, **options):
        return project.ask(*arguments, env={"RELEASE": str(release)}, **options)

    project.write(cli(number - 1, "manifest").stdout, "last.json")
    command = ("check", "--against", "last.json", "--backlog", "--json")
    result = cli(number, *command, exits=int(number in LAST_STEPS))
    report = json.loads(result.stdout)
    failures = [finding for finding in report["findings"] if finding["severity"] == "failure"]
    assert sorted(finding["change"] for finding in failures) == LAST_STEPS.get(number, []), report
    if failures:
        cli(number, *command, *(f"--accept={finding['id']}" for finding in failures))


def outstanding(project):
    rows = project.records()
    return {job for row in rows for job in row.get("owed", ())} - {row.get("done") for row in rows}


@pytest.mark.timeout(300)
@pytest.mark.thorough
def test_no_job_is_lost_or_dead_through_every_safe_recipe(project, redis_server, link):
    project.write(Path(__file__).with_name("releases.py").read_text())
    live = Release(project, 0)
    for number in (1, 2, 3):
        # The jobs of two releases ago must have gone.
        earlier = outstanding(project)
        project.wait_for(lambda earlier=earlier: not earlier & outstanding(project), "the backlog to clear")
        check_against_the_last_release(project, number)

        forwards = Release(project, number).take_over_from(live)
        back = Release(project, number - 1).take_over_from(forwards)
        if number == 1:
            project.wait_for(lambda: "held" in states(link), "the old release to hold the new one's jobs")
        live = Release(project, number).take_over_from(back)

        if number == 1:
            assert "Moved 0" not in project.ask("queues", "migrate", "before", "after", env=live.env).stdout
            assert "scheduled" in project.ask("jobs", "remove", "Removed", env=live.env).stdout
        else:
            # These steps shipped the reader first, so nothing had to wait.
            assert "is held" not in forwards.worker.output + back.worker.output + live.worker.output

    assert live.publisher.stop() == 0
    project.wait_for(lambda: set(states(link)) <= {"dead"}, "the last jobs")
    assert live.worker.stop() == 0
    assert leftover_keys(redis_server) == []
    rows = project.records()
    owed = {job for row in rows for job in row.get("owed", ())}
    assert {row["done"] for row in rows if "done" in row} == owed
    assert {row["release"] for row in rows if "done" in row} == {0, 1, 2, 3}
    assert len({job.split()[0] for job in owed}) == 10
