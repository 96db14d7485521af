"""`eventstore check`."""

import sys
from pathlib import Path

import click

from eventstore._admin.backlog import backlog
from eventstore._admin.compatibility.description import describe_application
from eventstore._admin.compatibility.findings import Finding
from eventstore._admin.compatibility.manifest import read_manifest
from eventstore._admin.compatibility.stored_jobs import BacklogReport, examine
from eventstore._admin.compatibility.verdict import blocks, compare
from eventstore._cli.common import app_and_url_options
from eventstore._cli.manifest import quietly_loaded_store
from eventstore._cli.output import json_option, one_line, say, say_json, say_table
from eventstore._support.text import counted


@click.command("check")
@click.option(
    "--against", type=click.Path(path_type=Path), metavar="FILE", help="The last release's manifest."
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--accept", multiple=True, metavar="ID", help="Pass this finding. May be repeated.")
@click.option("--backlog", "read_backlog", is_flag=True, help="Also try to read every job that Redis holds.")
@json_option
@app_and_url_options
def command(
    against: Path | None, strict: bool, accept: tuple[str, ...], read_backlog: bool, as_json: bool
) -> None:
    """Say whether this code can be deployed beside the last release."""
    if against is None and (accept or not read_backlog):
        raise click.UsageError(
            "--accept needs --against FILE." if accept else "Give --against FILE, --backlog, or both."
        )
    old = read_manifest(against) if against else None
    store = quietly_loaded_store()
    found = compare(old, describe_application(store), accept) if old else []
    unmatched = sorted({*accept} - {each.id for each in found})
    stored = examine(store, ((each.state, each.job) for each in backlog())) if read_backlog else None
    passed = not any(blocks(each, strict=strict) for each in found) and not (stored and stored.unreadable)
    if as_json:
        say_json({"passed": passed, "findings": found, "unmatched_accepts": unmatched, "backlog": stored})
    else:
        for each in found:
            _say_finding(each)
        for id in unmatched:
            say(f"--accept {one_line(id)} matches no finding. Remove it, or copy the id again.\n")
        if stored:
            _say_backlog(stored)
        say(f"{'Passed' if passed else 'Failed'}{_tally(found, stored, strict)}.")
    sys.exit(0 if passed else 1)


def _say_finding(finding: Finding) -> None:
    label = "accepted" if finding.accepted else finding.severity
    say(f"{label.upper()} {finding.id}")
    say(one_line(f"  {finding.subject}: {finding.message}"))
    for step in () if finding.accepted else finding.steps:
        say(one_line(f"    {step}"))
    say()


def _say_backlog(report: BacklogReport) -> None:
    rows = [
        (row.worker or "-", row.state, f"{row.jobs:,}", row.example_id, row.cause)
        for row in report.unreadable
    ]
    if say_table(("WORKER", "STATE", "JOBS", "EXAMPLE", "CAUSE"), rows):
        say()
    for row in report.retired:
        chore = "dead delete --worker" if row.state == "dead" else "jobs remove"
        has = f"{row.worker} is retired, and still has {counted(row.jobs, f'{row.state} job')}."
        say(one_line(f"{has} Before deleting its class, run `eventstore {chore} {row.worker}`."))


def _tally(found: list[Finding], stored: BacklogReport | None, strict: bool) -> str:
    open_ = [each.severity for each in found if not each.accepted]
    parts = [counted(open_.count(severity), severity) for severity in dict.fromkeys(open_)]
    if strict and "warning" in open_:
        parts[-1] += " under --strict"
    if accepted := len(found) - len(open_):
        parts.append(f"{accepted} accepted")
    if stored:
        unreadable = sum(row.jobs for row in stored.unreadable)
        parts.append(f"{unreadable:,} of {counted(stored.jobs, 'stored job')} unreadable")
    return f": {', '.join(parts)}" if parts else ""
