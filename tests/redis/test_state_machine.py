"""Random sequences of every storage operation, against a model of where each job is."""

from collections import Counter
from dataclasses import dataclass, replace

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.redis.machines import run_machine
from tests.support.internals import decode_header
from tests.support.kit import Body, DeadSet, Lease, LeaseLost, advance_clock, nack, share
from tests.support.storage import FAILURE, HOUR, LARGE, add, job, keys, open_lease, pairs, read, take

QUEUES, LEASES = ("a", "b"), ("one", "two")
leases = st.sampled_from(LEASES)
bodies = st.sampled_from([b"[]", LARGE, LARGE + b"!"])
# Real time passes too, but never an hour of it.
delays = st.sampled_from([0, HOUR])
picks = st.integers(0, 7)


@dataclass
class Modelled:
    queue: str
    body: bytes
    place: str
    is_due: bool = False
    failures: int = 0
    interruptions: int = 0
    suspect: bool = False
    lost_before: bool = False

    def put_back(self):
        self.place = f"suspects:{self.queue}" if self.suspect else f"queue:{self.queue}"


class Storage(RuleBasedStateMachine):
    def __init__(self, link):
        super().__init__()
        link.command("FLUSHALL")
        self.link, self.jobs = link, {}
        self.leases = {name: open_lease(link, name) for name in LEASES}

    def at(self, place):
        return [id for id, each in self.jobs.items() if each.place == place]

    def pick(self, kind, index):
        """A job in that kind of place if there is one, whoever holds it."""
        ids = [id for id, each in self.jobs.items() if each.place.startswith(kind)] or [*self.jobs, "none"]
        return ids[index % len(ids)]

    @rule(raw=bodies, fates=st.lists(st.sampled_from([*QUEUES, "scheduled", "dead"]), min_size=1, max_size=4))
    def enqueue(self, raw, fates):
        body, options = Body(raw), {"scheduled": {"delay_ms": HOUR}, "dead": {"failure": FAILURE}}
        jobs = [job(body, "a", **options[fate]) if fate in options else job(body, fate) for fate in fates]
        for id, each, fate in zip(add(self.link, *jobs), jobs, fates, strict=True):
            self.jobs[id] = Modelled(each.header.queue, raw, fate if fate in options else f"queue:{fate}")

    @rule(name=leases, want=st.integers(0, 4), idle=st.booleans(), ack=st.none() | picks)
    def fetch(self, name, want, idle, ack):
        done = [] if ack is None else [self.pick("lease:", ack)]
        fetched = take(self.leases[name], want, QUEUES, idle=idle, done=done)
        for id in set(done) & set(self.at(f"lease:{name}")):
            del self.jobs[id]
        for id in self.at("scheduled"):
            if self.jobs[id].is_due:
                self.jobs[id].put_back()
        offered = [id for queue in QUEUES for id in self.at(f"suspects:{queue}")] if idle else []
        count = min(want, 1)
        if not offered:
            offered = [id for queue in QUEUES for id in self.at(f"queue:{queue}")]
            count = min(want, len(offered))
        assert len(fetched) == count
        for id, (_, body) in fetched.items():
            assert id in offered
            assert body == self.jobs[id].body
            self.jobs[id].place = f"lease:{name}"

    @rule(
        name=leases,
        index=picks,
        state=st.sampled_from(["retry", "dead", "keep"]),
        delay=delays,
        body=st.none() | bodies,
        split=st.none() | st.tuples(st.sampled_from(["retry", "dead"]), bodies),
    )
    def settle(self, name, index, state, delay, body, split):
        id = self.pick("lease:", index)
        parts = [share(state, delay, None if state == "keep" else FAILURE, body and Body(body))]
        parts += [share(split[0], delay, FAILURE, Body(split[1]))] if split else []
        holds = id in self.at(f"lease:{name}")
        assert nack(self.leases[name], id, parts) == holds
        if not holds:
            return
        original = self.jobs[id]
        states = [state, *([split[0]] if split else [])]
        for new_id, part, part_state in zip(
            [id, *pairs(self.link, "jobs").keys() - self.jobs], parts, states, strict=True
        ):
            each = self.jobs[new_id] = replace(
                original, body=part.body.stored if part.body else original.body
            )
            if part_state != "keep":
                each.place = "dead" if part_state == "dead" else "scheduled"
                each.failures, each.suspect, each.is_due = each.failures + 1, False, not delay

    @rule(name=leases, index=picks)
    def hand_back(self, name, index):
        id = self.pick("lease:", index)
        self.leases[name].hand_back([id])
        if id in self.at(f"lease:{name}"):
            self.jobs[id].put_back()

    @rule(name=leases)
    def reconnect(self, name):
        assert self.leases[name].open({}) == set(self.at(f"lease:{name}"))

    @rule()
    def advance(self):
        advance_clock(self.link, 2 * HOUR)
        for each in self.jobs.values():
            each.is_due = True

    @rule(name=leases, why=st.sampled_from(["interrupted", "crashed", "expired"]))
    def release(self, name, why):
        if why == "expired":
            self.advance()
        Lease(self.link, name).release(why)
        for each in map(self.jobs.get, self.at(f"lease:{name}")):
            counts = why == "interrupted" or each.suspect
            each.interruptions += counts
            if not counts:
                each.suspect = why == "crashed" or each.lost_before
                each.lost_before |= not each.suspect
            each.put_back()
            if counts and each.interruptions >= 3:
                each.place, each.suspect = "dead", False
        try:
            take(self.leases[name], 1, QUEUES)
        except LeaseLost:
            self.reconnect(name)
        else:
            raise AssertionError("A lease that was ended could still fetch.")

    @rule(action=st.sampled_from(["retry", "delete"]), index=picks)
    def act_on_dead(self, action, index):
        id = self.pick("dead", index)
        is_dead = id in self.at("dead")
        assert DeadSet(self.link).act(action, [id]) == is_dead
        if is_dead:
            each = self.jobs.pop(id)
            if action == "retry":
                self.jobs[id] = Modelled(each.queue, each.body, f"queue:{each.queue}")

    @invariant()
    def every_job_is_in_exactly_one_place(self):
        reads = dict.fromkeys(("scheduled", "dead", *(f"suspects:{q}" for q in QUEUES)), ("ZRANGE", 0, -1))
        reads |= {f"queue:{queue}": ("LRANGE", 0, -1) for queue in QUEUES}
        reads |= {f"lease:{name}": ("SMEMBERS",) for name in LEASES}
        found = [
            (id.decode(), key)
            for key, (how, *span) in reads.items()
            for id in read(self.link, how, key, *span)
        ]
        assert sorted(found) == sorted((id, each.place) for id, each in self.jobs.items())

    @invariant()
    def counts_and_references_are_right(self):
        tickets = {id: decode_header(raw.partition(b"\n")[0]) for id, raw in pairs(self.link, "jobs").items()}
        assert {id: (t.failures, t.interruptions, t.suspect) for id, t in tickets.items()} == {
            id: (each.failures, each.interruptions, each.suspect) for id, each in self.jobs.items()
        }
        uses = Counter(ticket.payload_id for ticket in tickets.values() if ticket.payload_id)
        assert {id: int(count) for id, count in pairs(self.link, "refs").items()} == uses
        assert pairs(self.link, "payloads").keys() == uses.keys()

    def teardown(self):
        """From any state, draining leaves no key."""
        self.advance()
        for lease in self.leases.values():
            lease.release("crashed")
        lease = open_lease(self.link, "last")
        done = []
        while done := list(take(lease, 100, QUEUES, idle=True, done=done)):
            pass
        DeadSet(self.link).act("delete", list(self.jobs))
        lease.release("interrupted")
        assert keys(self.link) == set()


def test_storage_follows_the_model(link):
    run_machine(Storage, link, on_redis=50, on_fakeredis=8)
