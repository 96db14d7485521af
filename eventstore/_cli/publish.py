"""`eventstore publish`."""

from typing import BinaryIO

import click

from eventstore._admin.log.event_file import EventFile
from eventstore._cli.common import app_and_url_options
from eventstore._cli.output import json_option, say, say_json, with_progress
from eventstore._support.text import counted


@click.command("publish")
@click.argument("file", type=click.File("rb"))
@json_option
@app_and_url_options
def command(file: BinaryIO, as_json: bool) -> None:
    """Publish the CloudEvents in a file.

    FILE holds a JSON object, a JSON array or JSON Lines, and - is standard input. If any event in it is
    bad, none is published.
    """
    events = EventFile(file)
    try:
        published = sum(with_progress("Publishing", len(events), events.publish()))
    except KeyboardInterrupt:
        say(f"{events.progress()} That one may have gone too.", err=True)
        raise
    if as_json:
        say_json({"published": published})
    else:
        say(f"Published {counted(published, 'event')}.")
