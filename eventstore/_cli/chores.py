"""Running a chore from the command line."""

from collections.abc import Mapping

import click

from eventstore._admin.maintenance import ChoreResult, Maintenance
from eventstore._cli.output import say, say_json, with_progress
from eventstore._support.text import counted
from eventstore.errors import EventStoreError

dry_run_option = click.option("--dry-run", is_flag=True, help="Only count the jobs.")


def run_chore(chore: Maintenance, verb: str, *, dry_run: bool, as_json: bool) -> ChoreResult:
    result, past = chore.forecast(), f"{verb.capitalize()}d"
    if not dry_run:
        try:
            for _ in with_progress(past, result.total, chore.steps()):
                pass
        except EventStoreError as error:
            done = counted(chore.result().total, "job")
            raise EventStoreError(f"{error} It had {verb}d at least {done}. Run it again.") from None
        result = chore.result()
    if as_json:
        say_json({"dry_run": dry_run, "total": result.total, "jobs": result.jobs, "left": result.left})
    else:
        say(f"{f'Would {verb}' if dry_run else past} {_jobs(result.jobs)}.")
        if result.left:
            say(f"{'Would leave' if dry_run else 'Left'} {_jobs(result.left)}.")
    return result


def _jobs(counts: Mapping[str, int]) -> str:
    states = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    return counted(sum(counts.values()), "job") + (f": {states}" if states else "")
