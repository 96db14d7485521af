"""An operator's switches, and the jobs that wait at gates."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from eventstore._redis.connection import Connection
from eventstore._support import json


@dataclass
class LimiterState:
    parked: int = 0
    in_line: int = 0
    state: str | None = None
    limit: int | None = None
    rate: tuple[int, int] | None = None  # Jobs, and milliseconds.


def set_state(connection: Connection, worker: str, state: Literal["defer", "drop"] | None) -> None:
    connection.run("switch", f"state:{worker}", state or "")


def set_limit(connection: Connection, worker: str, limit: int | None) -> None:
    connection.run("switch", f"limit:{worker}", "" if limit is None else limit)


def set_rate(connection: Connection, worker: str, rate: tuple[int, int] | None) -> None:
    connection.run("switch", f"rate:{worker}", "" if rate is None else json.encode(rate))


def limiter_states(connection: Connection) -> dict[str, LimiterState]:
    """For each worker that has a switch set or jobs waiting."""
    parked, in_line, switches = connection.run("waiting")
    states: defaultdict[str, LimiterState] = defaultdict(LimiterState)
    for worker, count in parked:
        states[worker.decode()].parked += count
    for worker, count in zip(in_line[::2], in_line[1::2], strict=True):
        states[worker.decode()].in_line = int(count)
    for name, value in zip(switches[::2], switches[1::2], strict=True):
        switch, _, worker = name.decode().partition(":")
        if switch == "state":
            states[worker].state = value.decode()
        elif switch == "limit":
            states[worker].limit = int(value)
        elif switch == "rate":
            states[worker].rate = tuple(json.decode(value))
    return dict(states)
