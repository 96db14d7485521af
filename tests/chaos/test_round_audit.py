"""The audit of batches, cancels and limit keys, on made-up ledgers."""

import pytest

from tests.chaos import workload
from tests.chaos.ledger import FILE, Ledger
from tests.chaos.round_audit import EARLY, MISSED, REFUSED, TWICE, WRONG, judge_rounds
from tests.chaos.test_gate_audit import ran

PLAIN, CANCELLED, DOOMED = (workload.ROUND_EVERY * turn for turn in (4, 1, 2))
LONE = PLAIN * 100 + workload.LONE_LONG


def part(number, start, end, **options):
    return ran(number, start, end, name="part", **options)


def parts(round, without=()):
    """One after another, and all done by the time 50."""
    numbers = [*workload.parts_of(round), *(round * 100 + place for place in workload.CHILDREN)]
    kept = (number for number in numbers if number % 100 not in without)
    runs = (line for n, number in enumerate(kept, 1) for line in part(number, 2 * n, 2 * n + 1))
    return [f"batch:accepted {round}", *runs]


def called(round, names, at=50, job=1):
    return [f"on:{name} {round} {job} {at}" for name in names.split()]


GOOD = [*parts(PLAIN), *called(PLAIN, "complete success")]
CUT = [*parts(CANCELLED, [workload.LATE]), f"batch:cancelling {CANCELLED}", f"batch:cancelled {CANCELLED} 40"]
FAILED = [*parts(DOOMED, [workload.DOOMED]), *called(DOOMED, "complete failure")]
RETRIED = part(DOOMED * 100 + workload.DOOMED, 60, 61)
STOPPED = [f"job:accepted {LONE}", f"job:cancelling {LONE}", f"job:cancelled {LONE} 5"]
REPEATED = [*GOOD, *part(PLAIN * 100 + 2, 60, 61)]
AGAIN = called(PLAIN, "complete success", at=70)
CASES = {
    "all is well": (GOOD, set()),
    "a callback runs again": ([*GOOD, *called(PLAIN, "success", at=60)], set()),
    "a callback is a second job": ([*GOOD, *called(PLAIN, "success", job=2)], {TWICE}),
    "a callback is missing": (GOOD[:-1], {MISSED}),
    "a success is called a failure": ([*GOOD, *called(PLAIN, "failure")], {WRONG}),
    "a child is not waited for": (
        [*parts(PLAIN, [21]), *GOOD[-2:], *part(PLAIN * 100 + 21, 60, 61)],
        {EARLY},
    ),
    "a part still runs": ([*GOOD, *part(PLAIN * 100 + 2, 45, 55, pid=2)], {EARLY}),
    "but its process was frozen": ([*GOOD, *part(PLAIN * 100 + 2, 45, 55, pid=2), "frozen 2 46"], set()),
    "a part runs again after the end": ([*REPEATED, *AGAIN], {EARLY}),
    "but the end died with a primary": ([*REPEATED, *AGAIN, "forgot:default 40 55"], set()),
    "and no callback follows the repeat": ([*REPEATED, "forgot:default 40 55"], {EARLY}),
    "the replica lagged only after the end": ([*REPEATED, *AGAIN, "forgot:default 52 55"], {EARLY}),
    "a refused batch runs": ([*GOOD[1:], f"batch:refused {PLAIN}"], {REFUSED}),
    "a cancelled batch fails": ([*CUT, *called(CANCELLED, "complete failure")], set()),
    "a cancelled batch succeeds": ([*CUT, *called(CANCELLED, "complete success")], {MISSED, WRONG}),
    "a dead part is retried": ([*FAILED, *RETRIED, *called(DOOMED, "success", at=70)], set()),
    "success comes before the retry": ([*FAILED, *RETRIED, *called(DOOMED, "success")], {EARLY}),
    "a job was fetched before its cancel": ([*STOPPED, *part(LONE, 6, 7, fetched=4)], set()),
    "a job is fetched after it": ([*STOPPED, *part(LONE, 6, 7)], {"started after its cancel"}),
    "a job vanishes": (STOPPED[:1], {"neither run nor cancelled"}),
    "a key is at its limit": ([*GOOD, *part(LONE, 1, 9, pid=2)], set()),
    "a key is over it": (
        [*GOOD, *part(LONE, 1, 9, pid=2), *part(LONE, 1, 9, pid=3)],
        {"a key over its limit"},
    ),
}
CALLS_REPEATED = {
    "a callback runs again": 1,
    "a part runs again after the end": 2,
    "but the end died with a primary": 2,
    "the replica lagged only after the end": 2,
}


@pytest.mark.parametrize("case", CASES)
def test_the_audit_of_batches_and_cancels_names_what_went_wrong(tmp_path, case):
    lines, expected = CASES[case]
    (tmp_path / FILE).write_text("".join(f"\n{line} ." for line in lines))

    figures, violations = judge_rounds(Ledger(tmp_path).refresh())

    assert {name for name, cases in violations.items() if cases} == expected
    assert figures["  run again after a fault"] == CALLS_REPEATED.get(case, 0)
