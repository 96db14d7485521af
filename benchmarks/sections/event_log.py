"""What the event log and fates cost, and what a job costs Redis."""

from benchmarks.harness import require, section

_LOG = "eventstore:log*"


@section(rounds=7)
def log(bench):
    """The event log and history, and Redis's costs"""
    for to, full in ((1, 6_000), (5, 2_000)):
        events = bench.size(full)
        jobs = events * to
        for state in bench.in_turn("on", "off"):
            column = f"To {to}, log {state}"
            with bench.trial(log=state, fan_outs=to) as trial:
                for row, value in _measure(bench, trial, events, jobs):
                    yield row, column, value
            require(bool(bench.client.keys(_LOG)) == (state == "on"), f"the log was not {state}")


def _measure(bench, trial, events, jobs):
    began = bench.redis_cpu()
    yield "Publish, µs an event", trial.drive("publish", events, jobs // events)
    publishing = bench.redis_cpu() - began
    everything, logged = bench.redis_bytes(), bench.redis_bytes(_LOG)

    began = bench.redis_cpu()
    yield "Drain, µs a job", 1e6 / trial.drain(jobs)
    trial.wait_for(lambda: not bench.client.exists("eventstore:jobs"), "the last acks")
    draining = bench.redis_cpu() - began

    yield "Redis CPU to publish, µs a job", publishing / jobs * 1e6
    yield "Redis CPU to drain, µs a job", draining / jobs * 1e6
    yield "Jobs a second that would fill Redis's core", jobs / (publishing + draining)
    yield "Bytes a queued job, without the log", (everything - logged) / jobs
    yield "Bytes of log a queued job", logged / jobs
    yield "Bytes of log a finished job", bench.redis_bytes(_LOG) / jobs
