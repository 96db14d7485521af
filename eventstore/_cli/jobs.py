"""`eventstore jobs`."""

import click

from eventstore._admin.maintenance import removal
from eventstore._cli.chores import dry_run_option, run_chore
from eventstore._cli.common import app_and_url_options
from eventstore._cli.output import json_option, say
from eventstore.errors import EventStoreError


@click.group("jobs")
@app_and_url_options
def command() -> None:
    """Remove a worker's jobs."""


@command.command()
@click.argument("workers", metavar="WORKER...", nargs=-1, required=True)
@dry_run_option
@json_option
@app_and_url_options
def remove(workers: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Remove the jobs of workers for good, with their cron marks and switches.

    Running and dead jobs are left. For a class that no longer exists, give the whole name that `status`
    shows. It is safe to repeat, to interrupt, and to run beside workers.
    """
    result = run_chore(removal(workers), "remove", dry_run=dry_run, as_json=as_json)
    if not result.total and not result.left:
        say("No job has that worker. For a class that no longer exists, give its whole name.", err=True)
    if "running" in result.left:
        say("Running jobs are left to finish. If one is retried, run this again.", err=True)
    if "dead" in result.left:
        say("Dead jobs are left. To delete them, use `eventstore dead delete --worker`.", err=True)
    if result.left.keys() - {"running", "dead"}:
        raise EventStoreError("Jobs are still being queued. Stop what queues them, and run this again.")
