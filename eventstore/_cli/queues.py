"""`eventstore queues`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from eventstore._admin.jobs.external_import import ExternalImport, Imported
from eventstore._admin.maintenance import is_served, migration
from eventstore._cli.chores import dry_run_option, run_chore
from eventstore._cli.common import app_and_url_options
from eventstore._cli.durations import Milliseconds
from eventstore._cli.output import json_option, say, say_json
from eventstore._support.text import counted
from eventstore.errors import EventStoreError


@click.group("queues")
@app_and_url_options
def command() -> None:
    """Move jobs to another queue or shard, or over from stock Dramatiq."""


@command.command()
@click.argument("old")
@click.argument("new")
@click.option("--worker", "workers", metavar="NAME", multiple=True, help="Only its jobs. May be repeated.")
@click.option("--to-shard", metavar="NAME", help="[default: the shard that each job's worker is routed to]")
@dry_run_option
@json_option
@app_and_url_options
def migrate(
    old: str, new: str, workers: tuple[str, ...], to_shard: str | None, dry_run: bool, as_json: bool
) -> None:
    """Move the jobs of the queue OLD to NEW, in order.

    Run it after the deploy, once nothing writes to OLD. To change only the shard, give one name twice.
    It is safe to repeat, to interrupt, and to run beside workers.
    """
    result = run_chore(migration(old, new, workers, to_shard), "move", dry_run=dry_run, as_json=as_json)
    if not result.total and not result.left:
        of = " of that worker" if workers else ""
        say(f"{old} has no job{of} to move. `eventstore status` shows the names in use.", err=True)
    elif not is_served(new):
        say(f"No worker of this app uses the queue {new}, so its jobs may never run.", err=True)
    if result.left and not dry_run:
        raise EventStoreError("Those are running, in line behind a running job, or new. Run this again.")


@command.command("import", context_settings={"show_default": True})
@click.option("--from", "source", metavar="URL", help="Dramatiq's Redis.  [default: the same Redis]")
@click.option("--from-namespace", "namespace", metavar="NAME", default="dramatiq", help="Its namespace.")
@click.option(
    "--worker-timeout",
    type=Milliseconds(),
    default="60s",
    help="Take the unacked jobs of a Dramatiq worker that has been silent for this long.",
)
@click.option("--follow", is_flag=True, help="Keep going until SIGTERM or Ctrl-C.")
@json_option
@app_and_url_options
def import_(source: str | None, namespace: str, worker_timeout: int, follow: bool, as_json: bool) -> None:
    """Move jobs over from stock Dramatiq's Redis broker.

    It takes queued, delayed and unacked messages, and dead letters. It is safe to repeat, to interrupt,
    and to run twice at once.
    """
    move = ExternalImport(source, namespace, worker_timeout)
    with _until_signalled() as stop:
        if follow:
            say("Following. Stop with Ctrl-C or SIGTERM.", err=True)
            move.follow(stop, lambda trouble: say(f"{trouble} Trying again.", err=True))
        else:
            move.run(stop)
    if as_json:
        say_json(move.totals)
    else:
        say(_summary(move.totals))
    if follow:
        return
    if stop.is_set():
        raise EventStoreError("Stopped before the end. Run it again for the rest.")
    if left := move.totals.remaining:
        raise EventStoreError(
            f"Dramatiq still has {counted(left, 'job')}, held by its workers or just queued. Stop the "
            "workers and run this again, or use --follow. If they were killed, wait for --worker-timeout "
            "to pass, or lower it."
        )


def _summary(totals: Imported) -> str:
    total = totals.ready + totals.scheduled + totals.dead + totals.unreadable
    return (
        f"Imported {counted(total, 'job')}: {totals.ready:,} ready, {totals.scheduled:,} scheduled, "
        f"{totals.dead:,} dead, and {totals.unreadable:,} unreadable (kept in the dead set)."
    )


@contextmanager
def _until_signalled() -> Iterator[threading.Event]:
    stop = threading.Event()

    def set_stop(*_: object) -> None:
        # A handler may run while this thread holds the event's lock.
        threading.Thread(target=stop.set).start()

    earlier = {number: signal.signal(number, set_stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
