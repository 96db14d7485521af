"""The workers' page, and its switches."""

import logging
from dataclasses import dataclass

from starlette.responses import Response

from eventstore._admin import switches
from eventstore._admin.catalog.event_map import EventMap, MapWorker, event_map
from eventstore._admin.metrics import Totals, WorkerCounts, totals
from eventstore._admin.servers import has_app
from eventstore._admin.status import Status
from eventstore._redis.limiters import LimiterState
from eventstore.dashboard._visit import Problem, Visit

logger = logging.getLogger("eventstore.dashboard")


@dataclass
class WorkerRow:
    worker: str
    declared: MapWorker | None  # None for one that only Redis knows, such as another release's.
    counts: WorkerCounts
    limiter: LimiterState
    held: int

    @property
    def waiting(self) -> int:
        return self.limiter.parked + self.limiter.in_line

    def matches(self, text: str) -> bool:
        known = self.declared
        facts = (known.context, known.queue, known.urgency, known.feature_category) if known else ()
        return any(text.casefold() in fact.casefold() for fact in (self.worker, *facts) if fact)


def known_map() -> EventMap:
    """Empty for a dashboard that has only a URL."""
    return event_map() if has_app() else EventMap(events=[], workers=[], edges=[], notes=[])


def worker_rows(layout: EventMap, counted: Totals, status: Status) -> dict[str, WorkerRow]:
    declared = {each.worker: each for each in layout.workers}
    counts = {each.worker: each for each in counted.workers}
    limiters = {each.worker: each for each in status.gates}
    held = {each.worker: each.jobs for each in status.holds}
    # What it did under an earlier name has a row of its own, whose switch is the same one.
    for name, (present, *_) in switches.renamed_workers().items():
        if name != present and present in limiters and (name in counts or name in held):
            limiters[name] = LimiterState(name, limiters[present].state)
    return {
        name: WorkerRow(
            name,
            declared.get(name),
            counts.get(name) or WorkerCounts(name),
            limiters.get(name) or LimiterState(name),
            held.get(name, 0),
        )
        for name in sorted({*declared, *counts, *limiters, *held})
    }


def page(visit: Visit) -> Response:
    status, search = visit.status, visit.get("q").strip()
    rows = worker_rows(known_map(), totals(), status).values()
    return visit.page("workers.html", search=search, rows=[row for row in rows if row.matches(search)])


def defer(visit: Visit) -> Response:
    switches.set_state(worker := _named_worker(visit), "defer")
    logger.info("%r was deferred from the dashboard.", worker)
    return visit.redirect("/workers", q=visit.get("q"), done="deferred")


def resume(visit: Visit) -> Response:
    switches.set_state(worker := _named_worker(visit), None)
    logger.info("%r was resumed from the dashboard.", worker)
    return visit.redirect("/workers", q=visit.get("q"), done="resumed")


def _named_worker(visit: Visit) -> str:
    worker = visit.get("worker")
    if worker not in worker_rows(known_map(), totals(), visit.status):
        raise Problem(404, "There is no such worker", "Choose one on the workers' page.")
    return worker
