"""Judges batches, cancels and limit keys."""

from tests.chaos import workload
from tests.chaos.runs import by, lags_of, over, read_runs, remembered, without_stale_parts

MISSED, TWICE, WRONG = "callback missed", "callback queued twice", "wrong callback"
EARLY, REFUSED = "callback before its jobs ended", "batch refused, yet run"


def judge_rounds(ledger, *, on_a_cluster=False):
    """Returns figures and violations."""

    def counted_with(run):
        """A cluster counts the jobs of batches apart from others with their key."""
        return workload.limit_key_of(run.number), on_a_cluster and _is_lone(run.number)

    # A cancel can stop a handler just as it records its end.
    runs = [
        run._replace(end=run.start) if run.was_killed and _was_cancelling(ledger, run.number) else run
        for run in read_runs(ledger, ["part"])["part"]
    ]
    bound = remembered(without_stale_parts(runs, ledger))
    of_round = by((run for run in runs if not _is_lone(run.number)), lambda run: run.number // 100)
    calls = by(
        ((round, on, *rest) for on in workload.CALLBACKS for round, *rest in ledger.rows(f"on:{on}")),
        lambda call: call[0],
    )
    # Of a batch whose outcome was unknown, all is owed if anything ran.
    # But not if it began to run from a primary that died before its replica had the batch.
    cut_short = {run.number // 100 for run in runs if run.is_forgotten} - ledger["batch:accepted"].keys()
    batches = sorted({*ledger["batch:accepted"], *(of_round.keys() - cut_short), *calls})
    violations = {name: [] for name in (MISSED, TWICE, WRONG, EARLY, REFUSED)}
    for round in batches:
        for name, on in _judge_batch(round, of_round[round], calls[round], ledger):
            violations[name].append((round, on))

    jobs, whole = dict(ledger.rows("job:cancelled")), dict(ledger.rows("batch:cancelled"))

    def cancelled_at(number):
        return jobs.get(number) if _is_lone(number) else whole.get(number // 100)

    cancelled = [(run, at) for run in runs if (at := cancelled_at(run.number))]
    done = {run.number for run in runs if run.succeeded}
    violations |= {
        "started after its cancel": [run.number for run, at in cancelled if run.fetched > at],
        "neither run nor cancelled": sorted(
            set(ledger["job:accepted"]) - done - set(ledger["job:cancelling"])
        ),
        "a key over its limit": [
            run.number
            for of_key in by(bound, counted_with).values()
            for run in over(workload.KEY_LIMIT, of_key)
        ],
    }
    every_call = [call[:3] for each in calls.values() for call in each]
    figures = {
        "batches": len(batches),
        "  cancelled": len(whole),
        "callbacks": len(set(every_call)),
        "  run again after a fault": len(every_call) - len(set(every_call)),
        "lone jobs cancelled": len(jobs),
        "  before they started": len(jobs.keys() - {run.number for run in runs}),
        "  and stopped as they ran": len({run.number for run, _ in cancelled} & jobs.keys() - done),
        "runs under a limit key": len(runs),
    }
    return figures, violations


def _is_lone(number):
    return number % 100 in (workload.LONE_LATE, workload.LONE_LONG)


def _was_cancelling(ledger, number):
    return (
        number in ledger["job:cancelling"]
        if _is_lone(number)
        else number // 100 in ledger["batch:cancelling"]
    )


def _judge_batch(round, runs, calls, ledger):
    if round in ledger["batch:refused"]:
        yield REFUSED, None
    called = by(calls, lambda call: call[1])
    parts = {*workload.parts_of(round), *(round * 100 + place for place in workload.CHILDREN)}
    done_at = {run.number: run.end for run in sorted(runs, key=lambda run: -run.end) if run.succeeded}
    all_done, was_cancelling = parts <= done_at.keys(), round in ledger["batch:cancelling"]
    if was_cancelling:
        # A job that is cancelled just as it returns may count as either.
        owed = {"complete", "success" if all_done and "failure" not in called else "failure"}
    else:
        owed = {"complete", "success", *["failure"] * workload.is_doomed(round)}
    yield from ((MISSED, on) for on in sorted(owed - called.keys()))
    yield from ((WRONG, on) for on in sorted(called.keys() - owed))
    for on, each in called.items():
        if len({job for _, _, job, _ in each}) > 1:
            yield TWICE, on
        # The doomed part dies, and is retried after the first two callbacks.
        awaited = parts - {round * 100 + workload.DOOMED} if on != "success" else parts
        began, last_began = min(at for *_, at in each), max(at for *_, at in each)
        is_undone = any(done_at.get(number, began + 1) > began for number in awaited)
        # A batch whose end died with a primary ends again, and calls back after the jobs that are repeated.
        kills = [until for since, until in lags_of(ledger, "part") if since < began]
        repeats = {run for run in runs for at in kills if done_at.get(run.number, at) < at < run.fetched}
        # An author that runs again adds its children again, and a frozen one may do so after the end.
        still_runs = any(
            run.end > (last_began if run in repeats else began)
            for run in runs
            if run.number in awaited and not run.is_stale and run.number % 100 not in workload.CHILDREN
        )
        if still_runs or (is_undone and not was_cancelling):
            yield EARLY, on
