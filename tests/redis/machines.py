"""What the state machines share. STORAGE_HUNT=100 runs a hundred times as long, from a random seed."""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.support.moves import watch_moves
from tests.support.storage import keys

_HUNT = int(os.environ.get("STORAGE_HUNT", 0))
_READS = {
    b"list": ("LRANGE", 0, -1),
    b"zset": ("ZRANGE", 0, -1),
    b"set": ("SMEMBERS",),
    b"hash": ("HGETALL",),
}


def run_machine(machine, link, *, on_redis, on_fakeredis):
    def start():
        if link.label != "fakeredis":  # There the same scripts run, but each look is slow.
            watch_moves(link)
        return machine(link)

    run_state_machine_as_test(
        start,
        settings=settings(
            max_examples=(on_fakeredis if link.label == "fakeredis" else on_redis) * (_HUNT or 1),
            stateful_step_count=50,
            derandomize=not _HUNT,
            database=None,
            # Shrinking a failure takes minutes, which is longer than a test may run.
            phases=[Phase.generate],
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


def snapshot(link):
    """By key: a dict for a hash, and otherwise a list of members."""
    names = [link.key(name) for name in keys(link)]
    kinds = link.send([("TYPE", name) for name in names])
    reads = [(_READS[kind][0], name, *_READS[kind][1:]) for name, kind in zip(names, kinds, strict=True)]
    stored = {}
    for name, kind, reply in zip(names, kinds, link.send(reads), strict=True):
        texts = [each.decode() for each in reply]
        value = dict(zip(texts[::2], texts[1::2], strict=True)) if kind == b"hash" else texts
        stored[name.removeprefix(link.prefix).decode()] = value
    return stored
