"""`eventstore catalog`."""

import sys

import click

from eventstore._admin.catalog.asyncapi import asyncapi_document
from eventstore._admin.catalog.event_map import event_map
from eventstore._admin.catalog.mermaid import flowchart
from eventstore._cli.common import app_and_url_options
from eventstore._cli.manifest import quietly_loaded_store
from eventstore._cli.output import one_line, say, say_json


@click.command("catalog")
@click.option(
    "--format",
    "format_",
    type=click.Choice(["asyncapi", "mermaid"]),
    default="asyncapi",
    show_default=True,
    help="An AsyncAPI 3 document, or a Mermaid map.",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format asyncapi.")
@click.option("--title", default="Events", show_default=True, help="The document's title.")
@click.option("--api-version", default="1.0.0", show_default=True, help="The document's version.")
@click.option("--context", metavar="NAME", help="Map only this context, and what it is joined to.")
@click.option("--strict", is_flag=True, help="Exit 1 if there is a finding.")
@app_and_url_options
def command(
    format_: str, as_json: bool, title: str, api_version: str, context: str | None, strict: bool
) -> None:
    """Describe the events and who reacts to them, as AsyncAPI or Mermaid.

    Findings go to standard error: events with no subscriber, and names that break the convention.
    """
    if format_ == "mermaid" and as_json:
        raise click.UsageError("A Mermaid map is not JSON. Leave out --json or --format mermaid.")
    if format_ != "mermaid" and context is not None:
        raise click.UsageError("--context narrows the map. Add --format mermaid.")
    quietly_loaded_store()
    map_ = event_map()
    if format_ == "mermaid":
        say(flowchart(map_, context))
    else:
        say_json(asyncapi_document(map_, title=title, version=api_version))
    for note in map_.notes:
        say(one_line(note), err=True)
    if strict and map_.notes:
        sys.exit(1)
