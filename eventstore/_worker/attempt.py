"""One call of a handler, as logs, counts and traces see it. Every job passes here, so it is kept lean."""

from __future__ import annotations

import logging
import types
from collections.abc import Awaitable, Generator
from time import perf_counter_ns, thread_time_ns, time_ns
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from eventstore._broker.delivery import Delivery
from eventstore._event.cloud_event import CloudEvent
from eventstore._policies.keys import lock_holder
from eventstore._storage.counts import Labels
from eventstore._storage.records import EVENTS, Failure, Part, Ticket
from eventstore._support.concealing import concealed
from eventstore._support.hiding import masked
from eventstore._support.lineage import Lineage, current_lineage
from eventstore._telemetry.job_line import JobLine, timestamp
from eventstore._telemetry.log_handler import JobLog, LineHandler
from eventstore._telemetry.tally import Series, tallies
from eventstore._telemetry.targets import TARGETS
from eventstore._telemetry.tracing import TRACE_FIELDS, active_spans
from eventstore._worker.application_worker import ApplicationWorker
from eventstore._worker.failures import hidden_in
from eventstore.errors import RetryError

if TYPE_CHECKING:
    from eventstore._telemetry.spans import Processing

logger = logging.getLogger("eventstore.job")

# Reading a thread's CPU time is a system call. A run this short is taken to have been all CPU.
_BRIEF_NS = 100_000


class Attempts:
    """A job's attempts: one, or one for each event of a group. `start`, then one of the three endings."""

    __slots__ = (
        "_cls", "_cpu_ns", "_delivery", "_event", "_handler", "_index", "_line", "_lineage", "_series",
        "_span", "_started_ns", "_ticket", "_waited", "on_the_loop",
    )  # fmt: skip

    def __init__(self, cls: type[ApplicationWorker], delivery: Delivery) -> None:
        self.on_the_loop = False
        self._cls = cls
        self._delivery = delivery
        self._started_ns = 0  # Zero between attempts.
        self._span: Processing | None = None
        self._series: Series | None = None
        ticket = delivery.ticket
        waited_ms = time_ns() // 1_000_000 - (ticket.ready_ms or ticket.enqueued_ms)
        if (tally := tallies.get(delivery.holder)) is not None:
            waited_ms += tally.clock_offset_ms
            labels: Any = (cls.worker_name, ticket.queue, cls.urgency, cls.feature_category or "")
            self._series = tally.series.get(labels) or tally.series.setdefault(Labels(*labels), Series())
        self._waited = waited_ms / 1000 if waited_ms > 0 and ticket.enqueued_ms else 0.0

    def start(self, ticket: Ticket, index: int, args: tuple[Any, ...], lineage: Lineage | None) -> None:
        self._ticket = ticket
        self._index = index
        self._lineage = lineage
        self._event: CloudEvent[Any] | None = args[0] if self._cls._kind == EVENTS and args else None
        self._line: JobLine | None = None
        self._cpu_ns: int | None = None
        self._started_ns = perf_counter_ns()
        if ticket.locks_until_executed:
            lock_holder.set(self._delivery.id)
        if self._series is not None:
            self._series.waits.append(self._waited)
        if (spans := active_spans()) is not None:
            self._span = spans.processing(
                self._cls.worker_name, self._delivery.id, ticket, self._event, lineage
            )
            if lineage and "traceparent" in lineage:
                # What the handler sends belongs under the handler's span, not beside it.
                current_lineage.set({k: v for k, v in lineage.items() if k not in TRACE_FIELDS})
        if logger.isEnabledFor(logging.INFO):
            handler, line = JobLog.handler, self._describe()
            if handler is not None and handler.is_the_only_reader():
                handler.add(line)
                if ticket.suspect:
                    handler.flush()  # This job may take the process down with it.
            else:
                handler = None
                logger.info("%s", line.message, extra=line.extra())
            self._handler: LineHandler | None = handler
            self._line = line
            self._cpu_ns = 0 if self.on_the_loop else -thread_time_ns()
            self._started_ns = perf_counter_ns()

    def done(self) -> None:
        if not self._started_ns:  # It was given up on, and has ended after all.
            return
        ran_ns = perf_counter_ns() - self._started_ns
        self._started_ns = 0
        if self._series is not None:
            self._series.successes.append(ran_ns / 1e9)
        if self._line is not None:
            line = self._ending(self._line, "done", ran_ns)
            line.message = line.message.replace(" has started", " is done", 1)
            if self._handler is not None:
                self._handler.add(line)
            else:
                logger.info("%s", line.message, extra=line.extra())
        if self._span is not None:
            self._span.end()
            self.leave()

    def put_off(self) -> None:
        self._started_ns = 0
        if line := self._line:
            fields = line.extra() | {"job_status": "deferred", "job_deferred_by": "database"}
            logger.info("%s job %s waits for the database", line.worker, line.job_id, extra=fields)
        if self._span:
            self._span.end()
            self.leave()

    def fail(self, ticket: Ticket, index: int, error: BaseException, part: Part, *, own_thread: bool) -> None:
        """The span stays current until `leave`, for the hooks."""
        assert part.failure
        if not self._started_ns:  # Its arguments were still being read.
            self.start(ticket, index, (), None)
        ran_ns = perf_counter_ns() - self._started_ns
        self._started_ns = 0
        if self._series:
            self._series.failures.append(ran_ns / 1e9)
        if not own_thread:
            self._cpu_ns = None
        if part.failure.withheld is not None:
            error = concealed(error)
        self._log_failure(error, part.failure, part, ran_ns)
        if self._span:
            self._span.note_failure(error, part.failure)
            self._span.end()

    def leave(self) -> None:
        if self._span:
            self._span.leave()
            self._span = None

    def metered(self, work: Awaitable[object]) -> Awaitable[object]:
        """Tasks share a thread, so an async handler's CPU time is the sum of its turns."""
        return work if self._cpu_ns is None else self._by_turns(work.__await__())

    @types.coroutine
    def _by_turns(self, turns: Generator[Any, Any, object]) -> Generator[Any, Any, object]:
        resume: Any = turns.send
        value: object = None
        while True:
            began = thread_time_ns()
            try:
                awaited = resume(value)
            except StopIteration as stop:
                return stop.value
            finally:
                value = None
                self._cpu_ns = (self._cpu_ns or 0) + thread_time_ns() - began
            try:
                value, resume = (yield awaited), turns.send
            except BaseException as error:
                value, resume = error, turns.throw

    def _describe(self) -> JobLine:
        cls, ticket, event, lineage = self._cls, self._ticket, self._event, self._lineage
        worker, job_id, urgency = cls.worker_name, self._delivery.id, cls.urgency
        target_queue, target_duration = TARGETS[urgency]
        if event is None:
            event_id = event_type = None
            message = f"{worker} job {job_id} has started"
        else:
            event_id, event_type = event._attributes["id"], event._attributes["type"]
            message = f"{worker} job {job_id} has started: {type(event).__name__} {event_id}"
        line = JobLine(
            timestamp(time_ns() // 1_000_000),
            "INFO",
            "eventstore.job",
            JobLog.pid,
            message,
            "start",
            worker,
            job_id,
            event_id,
            event_type,
            lineage.get("correlationid") if lineage else None,
            ticket.failures + 1,
            ticket.queue,
            cls.feature_category,
            urgency,
            target_queue,
            target_duration,
            self._waited,
        )
        if self._span is not None:
            line.trace_id, line.span_id = self._span.ids()
        if JobLog.payloads:
            line.payload = self._payload()
        return line

    def _ending(self, start: JobLine, status: str, ran_ns: int) -> JobLine:
        line = replace(start)
        line.job_status = status
        line.duration_seconds = line.cpu_seconds = ran_ns // 1000 / 1e6
        if self._cpu_ns is None:
            line.cpu_seconds = None
        elif ran_ns > _BRIEF_NS:
            line.time = timestamp(time_ns() // 1_000_000)
            line.cpu_seconds = (self._cpu_ns + (0 if self.on_the_loop else thread_time_ns())) // 1000 / 1e6
        return line

    def _log_failure(self, error: BaseException, failure: Failure, part: Part, ran_ns: int) -> None:
        dead = part.state == "dead"
        expected = isinstance(error, RetryError) and not dead
        level = logging.INFO if expected else logging.ERROR
        if not logger.isEnabledFor(level):
            return
        fields = self._ending(self._line or self._describe(), "fail", ran_ns).extra() | {
            "error_type": failure.type,
            "error_message": failure.message,
            "dead": dead,
            "retry_in_seconds": None if dead else part.delay_ms / 1e3,
        }
        text = "%s job %s is dead after attempt %d: %s"
        values: tuple[Any, ...] = (fields["worker"], fields["job_id"], fields["attempt"], failure.type)
        if not dead:
            text, values = "%s job %s failed attempt %d: %s. Retry in %.1f s.", (*values, part.delay_ms / 1e3)
        raw = None if expected else (type(error), error, error.__traceback__)
        record = logger.makeRecord(logger.name, level, __file__, 0, text, values, raw, "fail", fields)
        if not expected:
            record.exc_text = failure.traceback.rstrip()
        logger.handle(record)

    def _payload(self) -> object:
        if self._cls._kind != EVENTS:
            # A copy, since the line is written after the handler has had the arguments.
            return msgspec.to_builtins({"args": self._delivery.args, "kwargs": self._delivery.kwargs})
        if self._event is None:
            return None
        wire = masked(self._event.to_json(), hidden_in(self._ticket, self._event))
        return msgspec.json.decode(wire).get("data")
