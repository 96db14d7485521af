"""What each urgency promises, and how a process's jobs have done."""

from bisect import bisect_right
from math import inf
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# In seconds. Each target is among them.
BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 1800)


class Targets(NamedTuple):
    start_seconds: float | None
    run_seconds: float


TARGETS: dict[str, Targets] = {
    "high": Targets(10, 10),
    "low": Targets(60, 300),
    "throttled": Targets(None, 300),
}

Amounts = dict[str, float]


class Labels(NamedTuple):
    worker: str
    queue: str
    urgency: str
    feature_category: str


class Series:
    """Jobs only append, which needs no lock. The arithmetic is done in bulk."""

    __slots__ = ("failures", "successes", "waits")

    def __init__(self) -> None:
        self.waits: list[float] = []
        self.successes: list[float] = []
        self.failures: list[float] = []

    def take(self, urgency: str) -> Amounts:
        waits, successes, failures = _drain(self.waits), _drain(self.successes), _drain(self.failures)
        if not (waits or successes or failures):
            return {}
        targets = TARGETS[urgency]
        amounts = {
            "handled": len(successes),
            "failed": len(failures),
            **_histogram("started", waits, targets.start_seconds or inf),
            **_histogram("ran", successes + failures, targets.run_seconds),
        }
        return {name: amount for name, amount in amounts.items() if amount}


def _drain(values: list[T]) -> list[T]:
    taken = values[:]
    del values[: len(taken)]
    return taken


def _histogram(name: str, seconds: list[float], target: float) -> Amounts:
    seconds.sort()
    return {
        name: len(seconds),
        f"{name}_seconds": sum(seconds),
        f"{name}_in_time": bisect_right(seconds, target),
        **{f"{name}<={bound:g}": bisect_right(seconds, bound) for bound in BUCKETS},
    }


class Meter:
    """For the jobs of one server."""

    def __init__(self) -> None:
        self.series: dict[Labels, Series] = {}
        self.clock_offset_ms = 0  # The server's clock, less this host's.
