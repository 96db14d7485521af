"""`eventstore doctor`."""

import sys

import click

from eventstore._admin.doctor import findings
from eventstore._cli.common import app_and_url_options
from eventstore._cli.output import json_option, say, say_json


@click.command("doctor")
@json_option
@app_and_url_options
def command(as_json: bool) -> None:
    """Say what could lose jobs, or leave them waiting."""
    found = findings()
    if as_json:
        say_json(found)
    else:
        for server in dict.fromkeys(finding.server for finding in found):
            say(server)
            for finding in found:
                if finding.server == server:
                    say(f"  {finding.check}: {finding.message}".replace("\n", "\n  "))
        if not found:
            say("No problems found.")
    sys.exit(1 if found else 0)
