import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tests.chaos import audit, schedule
from tests.chaos.faults import FAULTS
from tests.chaos.ledger import FILE, Ledger
from tests.chaos.rig import Rig
from tests.chaos.run import Settings, run


@pytest.mark.timeout(300)
def test_no_event_is_lost_under_one_fault_of_each_kind(tmp_path):
    settings = Settings(seed=14, events=3_000, faults=len(FAULTS), gap=0.2, processes=1, publishers=1)

    verdict = run(settings, tmp_path)

    assert verdict.passed, str(verdict)
    assert verdict.figures["deliveries"] > 2 * settings.events
    assert verdict.figures["runs under a limit or a key"] > settings.events / 2
    assert min(verdict.figures[name] for name in ("batches", "  cancelled", "lone jobs cancelled")) > 0
    assert verdict.figures["  that caught one in a job"] >= verdict.figures["  aimed at workers"] / 2


@pytest.mark.parametrize(
    ("sabotage", "reports"),
    [
        (
            "ack-failures leak-slots",
            [r"lost +[1-9]\d* +such as \(53, 'async'\), \(53, 'plain'\)", "keys left behind +2 .*:slots"],
        ),
        pytest.param(
            "ignore-limits swap-callbacks",
            [
                "over a limit +[1-9]",
                "a key over its limit +[1-9]",
                "beside another of its key +0",
                "lost +0",
                "callback missed +[1-9]",
                "wrong callback +[1-9]",
            ],
            marks=pytest.mark.thorough,
        ),
        pytest.param(
            "ignore-order ignore-cancels early-callbacks",
            [
                "ahead of an earlier event +[1-9]",
                "over a limit +0",
                "a key over its limit +0",
                "lost +0",
                "started after its cancel +[1-9]",
                "callback before its jobs ended +[1-9]",
            ],
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_a_broken_broker_fails_the_run(tmp_path, project, sabotage, reports):
    options = "--events 600 --faults 0 --hosts 1 --processes 1 --publishers 1"
    options += "".join(f" --sabotage {name}" for name in sabotage.split())

    result = subprocess.run(
        [sys.executable, "-m", "tests.chaos", *options.split()],
        cwd=Path(__file__).parents[2],
        env=project.env | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    assert result.returncode == 1
    for report in reports:
        assert re.search(f"^{report}", result.stdout, re.M), result.stdout + result.stderr


def test_the_seed_decides_the_schedule():
    def plan(seed):
        return schedule.plan(seed, len(FAULTS), Rig.sizes(Settings()), gap=1)

    assert plan(1) == plan(1) != plan(2)
    assert {strike.fault for strike in plan(1)} == set(FAULTS)


@pytest.mark.parametrize(
    ("facts", "violation"),
    [
        ("offered accepted plain", "lost"),
        ("offered async plain", "reached only some subscribers"),
        ("offered refused:default accepted:second plain async", "refused, yet delivered"),
        ("offered accepted plain async delayed", "misrouted"),
        ("offered accepted plain async damaged", "damaged"),
        ("offered accepted plain async early", "run before their delay"),
        ("offered accepted plain plain async", None),
        ("offered", None),
        ("offered accepted:default refused:second plain", None),
        ("offered accepted:default accepted:second plain", "lost"),
    ],
)
def test_the_audit_names_what_went_wrong(facts, violation):
    ledger = defaultdict(Counter)
    number = 3 if violation == "reached only some subscribers" else 1  # 3 has two on one shard.
    for fact in facts.split():
        ledger[fact][number] += 1

    found = [name for name, cases in audit.ledger_violations(ledger).items() if cases]

    assert found == ([violation] if violation else [])
    assert audit.ledger_figures(ledger)["duplicate deliveries"] == facts.count("plain plain")


def test_the_ledger_passes_over_a_write_that_was_cut_short(tmp_path):
    (tmp_path / FILE).write_text("\nplain 1 2 .\nplain 3\nplain 2 .\nplain 4")

    assert Ledger(tmp_path).refresh()["plain"] == {1: 1, 2: 2}
