"""Random sequences of storage operations on jobs that meet gates, against what the docs promise."""

from collections import Counter
from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.redis.gate_model import DEAD, WAITING, GateModel, Modelled
from tests.redis.machines import run_machine, snapshot
from tests.support.kit import (
    CALL,
    Body,
    DeadSet,
    Header,
    Lease,
    RawJob,
    advance_clock,
    nack,
    set_limit,
    set_rate,
    set_state,
    share,
)
from tests.support.storage import FAILURE, HOUR, LARGE, add, keys, pairs, read

QUEUES, LEASES, WORKERS = ("a", "b"), ("one", "two"), ("A", "B")
# Real time passes too, but no sum of steps comes within minutes of an hour.
STEP = HOUR * 2 // 3
SETTERS = {"state": set_state, "limit": set_limit, "rate": set_rate}

leases, picks = st.sampled_from(LEASES), st.integers(0, 7)
# Lopsided, so that jobs often meet.
workers, queues = st.sampled_from("AAAB"), st.sampled_from("aaab")
delays = st.sampled_from([0, 0, 0, HOUR])
rates = st.sampled_from([(1, HOUR), (2, HOUR), (4, HOUR)])
gate_rules = st.builds(
    lambda limit, extra: {"limit": limit} | extra,
    st.sampled_from([1, 2, 0]),
    st.sampled_from([{}, {}, {}, {"rate": (1, HOUR)}, {"rate": (3, HOUR)}, {"deferred_by": "unwell"}]),
)
lease_rules = st.fixed_dictionaries(dict.fromkeys(WORKERS, gate_rules))
switches = st.one_of(
    st.tuples(st.just("state"), st.sampled_from([None, None, "defer", "drop"])),
    st.tuples(st.just("limit"), st.none() | st.integers(0, 2)),
    st.tuples(st.just("rate"), st.none() | rates),
)
some_keys = st.sampled_from([None, None, "x", "y"])
new_jobs = st.tuples(workers, queues, some_keys, some_keys, st.booleans(), delays)


class Gates(RuleBasedStateMachine):
    """No rule has a precondition: gates take turns by Redis's clock, so a replay may reach another state."""

    def __init__(self, link):
        super().__init__()
        link.command("FLUSHALL")
        self.link, self.model = link, GateModel()
        self.leases = {name: Lease(link, name) for name in LEASES}

    def held(self):
        return [id for name in LEASES for id in self.model.at(name)]

    def pick_held(self, index):
        id = self.held()[index % len(self.held())]
        return id, self.leases[self.model.jobs[id].place]

    def has_token(self, *names):
        return any(read(self.link, "EXISTS", f"wake:{queue}") for queue in names)

    def exchange(self, name, want, idle, done=()):
        model = self.model
        fetched = self.leases[name].fetch(QUEUES, want, idle=idle, done=done)
        for id in done:
            model.forget(id)
        stored = pairs(self.link, "jobs")
        for id in [id for line in model.lines.values() for id in line] + list(model.jobs):
            if id in model.jobs and id not in stored:
                assert model.obstacle(id, name) == "dropped"
                model.forget(id)
        assert len(fetched.jobs) <= want
        for id, _, _ in fetched.jobs:
            assert model.obstacle(id, name) is None
            model.start(id, name)
        assert len(fetched.jobs) == 1 or not any(ticket.suspect for _, ticket, _ in fetched.jobs)
        return fetched

    def expect_a_wake_up(self, id):
        """For a job that has just left its lease, before the model is told."""
        job = self.model.jobs[id]
        if job.is_counted and read(self.link, "EXISTS", f"parked:{job.queue}/{job.worker}"):
            assert self.has_token(job.queue)

    @initialize(rules=lease_rules, jobs=st.lists(new_jobs, min_size=3, max_size=6))
    def begin(self, rules, jobs):
        for name in LEASES:
            self.change_rules(name, rules)
        self.enqueue(jobs)

    @rule(name=leases, rules=lease_rules)
    def change_rules(self, name, rules):
        self.model.rules[name] = rules
        assert self.leases[name].open({}, rules) == set(self.model.at(name))

    @rule(worker=workers, switch=switches)
    def switch(self, worker, switch):
        SETTERS[switch[0]](self.link, worker, switch[1])
        self.model.switches[worker][switch[0]] = switch[1]
        for queue in QUEUES:
            assert self.has_token(queue) or not read(self.link, "EXISTS", f"parked:{queue}/{worker}")

    @rule(jobs=st.lists(new_jobs, min_size=1, max_size=4))
    def enqueue(self, jobs):
        for worker, queue, line, lock, until_executed, delay in jobs:
            line, lock = line and worker + line, lock and worker + lock
            options = {"ordering_key": line, "deduplication_key": lock, "lock_ms": HOUR}
            ticket = Header(queue, worker, CALL, locks_until_executed=until_executed, **options)
            failed = pairs(self.link, "errors")
            retrying = [each for each in failed if read(self.link, "ZSCORE", "scheduled", each)]
            [id] = add(self.link, RawJob(ticket, Body(b"{}"), delay))
            is_new = id not in self.model.jobs
            for each, job in self.model.jobs.items():
                job.is_retrying = each in retrying
            modelled = Modelled(worker, queue, line, lock, until_executed, self.model.now + delay)
            assert self.model.add(id if is_new else "a job that was not let in", modelled) == id

    @rule(name=leases, want=st.integers(0, 3), idle=st.booleans())
    def fetch(self, name, want, idle):
        self.exchange(name, want, idle)

    @rule(name=leases, want=st.integers(1, 3))
    def fetch_until_told_to_wait(self, name, want):
        """As a worker does. Whatever it leaves behind must have a reason to wait."""
        for _ in range(3 * len(self.model.jobs) + 3):
            fetched = self.exchange(name, want, idle=True)
            if fetched.suspect_wait_ms is None and not self.has_token(*QUEUES):
                break
        else:
            raise AssertionError("The worker spins.")
        obstacles = {self.model.obstacle(id, name) for id in self.model.jobs}
        assert not obstacles & {None, "dropped"}
        assert "at its rate" not in obstacles or fetched.next_due_ms is not None

    @rule(index=picks, want=st.integers(0, 2))
    def finish(self, index, want):
        if not self.held():
            return
        id, lease = self.pick_held(index)
        self.exchange(lease.id, want, False, [id])

    @rule(
        index=picks,
        state=st.sampled_from(["retry", "dead", "keep"]),
        delay=delays,
        split=st.sampled_from([None, "retry", "dead"]),
    )
    def settle(self, index, state, delay, split):
        if not self.held():
            return
        model, (id, lease) = self.model, self.pick_held(index)
        parts = [share(state, delay, None if state == "keep" else FAILURE)]
        assert nack(lease, id, parts + ([share(split, delay, FAILURE, Body(LARGE))] if split else []))
        if state != "keep":
            self.expect_a_wake_up(id)
            model.bury(id) if state == "dead" else model.put_back(id, delay)
        if split:
            [new_id] = pairs(self.link, "jobs").keys() - model.jobs
            model.admit(new_id, replace(model.jobs[id]))
            model.bury(new_id) if split == "dead" else model.put_back(new_id, delay)

    @rule(index=picks)
    def hand_back(self, index):
        if not self.held():
            return
        id, lease = self.pick_held(index)
        lease.hand_back([id])
        self.expect_a_wake_up(id)
        self.model.hand_back(id)

    @rule(index=picks, why=st.sampled_from(["crashed", "crashed", "interrupted", "expired"]))
    def release(self, index, why):
        if not self.held():
            return
        _, lease = self.pick_held(index)
        if why == "expired":
            self.advance()
        lease.release(why)
        for id in self.model.at(lease.id):
            self.expect_a_wake_up(id)
            # test_state_machine.py checks when it is that a job has been cut off too often.
            self.model.bury(id) if read(self.link, "ZSCORE", "dead", id) else self.model.put_back(id)
        self.change_rules(lease.id, self.model.rules[lease.id])

    @rule()
    def advance(self):
        advance_clock(self.link, STEP)
        self.model.now += STEP

    @rule(action=st.sampled_from(["retry", "delete"]), index=picks)
    def act_on_dead(self, action, index):
        if not (dead := self.model.at(DEAD)):
            return
        id = dead[index % len(dead)]
        assert DeadSet(self.link).act(action, [id]) == 1
        job = self.model.jobs.pop(id)
        if action == "retry":
            self.model.admit(id, job)
            self.model.put_back(id)

    @invariant()
    def redis_agrees_with_the_model(self):
        model, stored = self.model, snapshot(self.link)

        def under(*prefixes):
            return {key: members for key, members in stored.items() if key.startswith(prefixes)}

        places = [(id, WAITING) for ids in under("line:").values() for id in ids[1:]]
        for key, ids in under("queue:", "parked:", "suspects:", "scheduled", "lease:", "dead").items():
            place = key.removeprefix("lease:")
            places += [(id, place if place in (DEAD, *LEASES) else WAITING) for id in ids]
        assert sorted(places) == sorted((id, job.place) for id, job in model.jobs.items())
        assert stored.get("jobs", {}).keys() == model.jobs.keys()

        assert under("line:") == {f"line:{key}": ids for key, ids in model.lines.items() if ids}
        behind = Counter(job.worker for id, job in model.jobs.items() if model.is_behind_another(id))
        assert {worker: int(count) for worker, count in stored.get("in_line", {}).items()} == behind
        owners = {key: value.split()[1] for key, value in stored.get("locks", {}).items()}
        assert owners == {key: id for key, (id, _) in model.locks.items()}

        # A suspect may keep a slot while it waits for an idle process.
        slots, suspects = stored.get("slots", {}), {id for ids in under("suspects:").values() for id in ids}
        assert slots.keys() - suspects == {id for id, job in model.jobs.items() if job.is_counted}
        holders = [(id, key.removeprefix("holders:")) for key, ids in under("holders:").items() for id in ids]
        assert sorted(holders) == sorted(slots.items())

        for key in under("queue:", "parked:", "suspects:"):
            kind, _, rest = key.partition(":")
            queue, _, worker = rest.partition("/")
            assert queue in stored["queues"]
            assert kind != "queue" or f"wake:{queue}" in stored
            assert kind != "parked" or worker in stored[f"gates:{queue}"]

    def teardown(self):
        """From any state, one job at a time gets through them all, and leaves no key that would stay."""
        for worker in WORKERS:
            for set_switch in SETTERS.values():
                set_switch(self.link, worker, None)
        for lease in self.leases.values():
            lease.release("crashed")
        advance_clock(self.link, 2 * HOUR)
        lease, done = Lease(self.link, "last"), []
        lease.open({}, {worker: {"limit": 1} for worker in WORKERS})
        for _ in range(3 * len(self.model.jobs) + 3):
            fetched = lease.fetch(QUEUES, 9, idle=True, done=done)
            done = [id for id, _, _ in fetched.jobs]
            if not done and fetched.suspect_wait_ms is None and not self.has_token(*QUEUES):
                break
        DeadSet(self.link).act("delete", list(self.model.jobs))
        lease.release("interrupted")
        assert {key for key in keys(self.link) if read(self.link, "PTTL", key) == -1} == set()


def test_gates_keep_their_promises(link):
    run_machine(Gates, link, on_redis=60, on_fakeredis=6)
