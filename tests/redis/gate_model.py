"""What the manual promises of limits, switches, ordering and deduplication, with no Redis in it."""

from collections import defaultdict
from dataclasses import dataclass

from tests.support.storage import HOUR

WAITING, DEAD = "waiting", "dead"


@dataclass
class Modelled:
    worker: str
    queue: str
    line: str | None
    lock: str | None
    locks_until_executed: bool
    due: int
    place: str = WAITING  # Or dead, or the name of the lease that holds it.
    is_counted: bool = False  # A job that started under no limit is not.
    is_retrying: bool = False
    spent_rate_at: int | None = None


class GateModel:
    """Every rate's period and every lock's lifetime is an hour."""

    def __init__(self):
        self.now = 0
        self.jobs, self.locks = {}, {}
        self.lines, self.starts = defaultdict(list), defaultdict(list)
        self.rules = defaultdict(dict)  # By lease, then by worker.
        self.switches = defaultdict(dict)  # By worker.

    def at(self, place):
        return [id for id, job in self.jobs.items() if job.place == place]

    def add(self, id, job):
        """Returns the id of the job that stands for it."""
        owner, expiry = self.locks.get(job.lock, (None, 0))
        if owner and (not job.line or self.lines[job.line][-1:] == [owner]):
            original = self.jobs[owner]
            if expiry > self.now and original.locks_until_executed:
                return owner
            if original.is_retrying:
                original.is_retrying, original.due = False, job.due
                original.locks_until_executed = job.locks_until_executed
                self.locks[job.lock] = (owner, self.now + HOUR)
                return owner
            if expiry > self.now and original.place == WAITING:
                return owner
        if job.lock:
            self.locks[job.lock] = (id, self.now + HOUR)
        self.admit(id, job)
        return id

    def admit(self, id, job):
        self.jobs[id] = job
        if job.line:
            self.lines[job.line].append(id)

    def is_behind_another(self, id):
        line = self.lines.get(self.jobs[id].line, [])
        return id in line[1:]

    def obstacle(self, id, lease):
        """Why that lease may not take the job now, or None."""
        job = self.jobs[id]
        gate = self._gate(job.worker, lease)
        running = sum(each.is_counted for each in self.jobs.values() if each.worker == job.worker)
        recent = sum(start > self.now - HOUR for start in self.starts[job.worker])
        reasons = {
            job.place: job.place != WAITING,
            "not due": job.due > self.now,
            "behind another": self.is_behind_another(id),
            "dropped": gate.get("state") == "drop",
            "deferred": gate.get("state") == "defer" or gate.get("deferred_by"),
            "at its limit": 0 < gate.get("limit", 0) <= running,
            "at its rate": 0 < gate.get("rate", (0,))[0] <= recent,
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    def start(self, id, lease):
        job = self.jobs[id]
        gate = self._gate(job.worker, lease)
        has_rate = gate.get("rate", (0,))[0] > 0
        job.place, job.is_counted = lease, has_rate or gate.get("limit", 0) > 0
        job.spent_rate_at = self.now if has_rate else None
        if has_rate:
            self.starts[job.worker].append(self.now)
        if not job.locks_until_executed and self.locks.get(job.lock, [None])[0] == id:
            self.locks[job.lock] = (id, 0)

    def hand_back(self, id):
        job = self.jobs[id]
        if job.spent_rate_at is not None:
            self.starts[job.worker].remove(job.spent_rate_at)
        self.put_back(id)

    def put_back(self, id, delay=0):
        job = self.jobs[id]
        job.place, job.is_counted, job.due = WAITING, False, self.now + delay

    def bury(self, id):
        job = self.jobs[id]
        job.place, job.is_counted = DEAD, False
        self._unlock(id)
        if id in self.lines.get(job.line, []):
            self.lines[job.line].remove(id)

    def forget(self, id):
        self.bury(id)
        del self.jobs[id]

    def _gate(self, worker, lease):
        switched = {name: value for name, value in self.switches[worker].items() if value is not None}
        return self.rules[lease].get(worker, {}) | switched

    def _unlock(self, id):
        self.locks = {key: lock for key, lock in self.locks.items() if lock[0] != id}
