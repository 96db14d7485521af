"""`eventstore publish`."""

from typing import BinaryIO

import click

from eventstore._admin.log.event_file import EventFile
from eventstore._cli.output import answer, json_option, warn, with_progress
from eventstore._support.text import counted


@click.command("publish")
@click.argument("file", type=click.File("rb"))
@json_option
def command(file: BinaryIO, as_json: bool) -> None:
    """Publish the CloudEvents in a file.

    FILE holds a JSON object, a JSON array or JSON Lines, and - is standard input. If any event in it is
    bad, none is published.
    """
    events = EventFile(file)
    try:
        published = sum(with_progress("Publishing", len(events), events.publish()))
    except KeyboardInterrupt:
        warn(f"{events.progress()} That one may have gone too.")
        raise
    answer(as_json, {"published": published}, f"Published {counted(published, 'event')}.")
