"""`eventstore replay`."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from eventstore._admin.log import Filter
from eventstore._admin.log.replay import Replay
from eventstore._admin.showing import moment, stamp
from eventstore._cli.common import app_and_url_options, confirm, not_blank
from eventstore._cli.log import filter_options, refuse_backwards, warn
from eventstore._cli.output import json_option, say, say_json, with_progress
from eventstore._support.text import counted
from eventstore.errors import EventStoreError


@click.command("replay", context_settings={"show_default": True})
@click.option(
    "--to", "worker", required=True, metavar="WORKER", callback=not_blank, help="Full or class name."
)
@filter_options
@click.option("--rate", type=click.IntRange(1, 1_000_000), default=100, metavar="N", help="Jobs a second.")
@click.option(
    "--force", is_flag=True, help="Handle each event exactly once more, even if it is in the inbox."
)
@click.option(
    "--skip", type=click.IntRange(0, sys.maxsize), default=0, metavar="N", help="Pass over the first N."
)
@click.option("--dry-run", is_flag=True, help="Only count.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@json_option
@app_and_url_options
def command(
    worker: str, rate: int, force: bool, skip: int, dry_run: bool, yes: bool, as_json: bool, **conditions: Any
) -> None:
    """Give past events to one subscriber, through its condition."""
    replay = Replay(worker, Filter(**conditions), force=force, skip=skip, warn=warn)
    refuse_backwards(replay.log)
    counts, shortfall = replay.counts, replay.log.shortfall()
    if shortfall:
        say(shortfall, err=True)
    matching = f"{counted(counts.events, 'event')} in the log {'matches' if counts.events == 1 else 'match'}"
    say(matching + (f", and its condition skips {counts.skipped:,}." if counts.skipped else "."), err=True)
    if counts.unreadable:
        say(f"{counts.unreadable:,} cannot be replayed. The first is {replay.first_problem}", err=True)
    for note in _notes(replay, force):
        say(note, err=True)
    if counts.replayed and not dry_run:
        if not yes:
            question = f"Replay {counted(counts.replayed, 'event')} to {replay.worker}, {rate:,} a second?"
            confirm(question, otherwise="Nothing was replayed")
        _run(replay, counts.replayed, rate)
    if as_json:
        facts = {name: getattr(counts, name) for name in counts.__struct_fields__}
        say_json({"worker": replay.worker, **facts, "dry_run": dry_run, "shortfall": shortfall})
    else:
        verb = "Would replay" if dry_run else "Replayed"
        rest = f" Its inbox skips {counts.in_inbox:,}." if counts.in_inbox else ""
        if counts.deduplicated:
            rest += f" Deduplication merged {counts.deduplicated:,} more into other jobs."
        say(f"{verb} {counted(counts.replayed, 'event')} to {replay.worker}.{rest}")
    if counts.unreadable:
        sys.exit(1)


def _notes(replay: Replay, force: bool) -> Iterator[str]:
    counts = replay.counts
    if counts.in_inbox and not force:
        yield f"Its inbox has {counted(counts.in_inbox, 'event')} already. To run those again, pass --force."
    if counts.pending:
        if replay.has_inbox:
            fate = "The inbox lets each run once, and skips its other job."
        else:
            fate = "Those are left to their jobs."
        yield f"It has unfinished jobs for {counted(counts.pending, 'event')}. {fate}"
    if counts.replayed and replay.deduplicates:
        yield "It deduplicates, so events that share a key may be merged into one job."
    if counts.replayed and replay.switch == "defer":
        yield f"It is deferred, so the jobs wait until you run `eventstore resume {replay.worker}`."


def _run(replay: Replay, total: int, rate: int) -> None:
    def progress() -> str:
        text = f"Replayed {replay.replayed:,} of {counted(total, 'event')}."
        if not replay.replayed or not (rest := replay.rest()):
            return text
        ms, skip = rest
        return (
            f"{text} To go on from there, use --since {stamp(moment(ms))}{f' --skip {skip}' if skip else ''}"
        )

    try:
        sum(with_progress("Replaying", total, replay.run(rate)))
    except EventStoreError as error:
        raise EventStoreError(f"{error}\n{progress()}") from None
    except KeyboardInterrupt:
        say(progress(), err=True)
        raise
    if (fewer := total - replay.replayed - replay.counts.deduplicated) > 0:
        warn(f"The condition has changed its answer for {counted(fewer, 'event')} since they were counted.")
