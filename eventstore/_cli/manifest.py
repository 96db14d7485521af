"""`eventstore manifest`."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from difflib import unified_diff
from pathlib import Path
from typing import Any

import click
import msgspec

from eventstore._admin.compatibility.description import describe_application
from eventstore._admin.compatibility.manifest import Manifest, read_manifest
from eventstore._app.app import App, current_app
from eventstore._cli.common import app_and_url_options
from eventstore._cli.output import one_line, say

_MOST_LINES = 40


@click.command("manifest")
@click.option(
    "--check",
    "path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Print nothing but what differs from FILE, and exit 1 if anything does.",
)
@app_and_url_options
def command(path: Path | None) -> None:
    """Print the application's events, workers and subscriptions as JSON."""
    saved = read_manifest(path) if path else None
    current = describe_application(quietly_loaded_store())
    if saved is None:
        click.echo(current.text(), nl=False)
    elif differences := list(_differences(saved, current)):
        say("\n".join(map(one_line, differences)))
        say(f"{path} is stale. Refresh it with: eventstore manifest > {shlex.quote(str(path))}")
        sys.exit(1)
    else:
        say(f"{path} is up to date.")


def quietly_loaded_store() -> App:
    """What the application prints while it is imported must not end up in the JSON."""
    with redirect_stdout(sys.stderr):
        return current_app()


def _differences(saved: Manifest, current: Manifest) -> Iterator[str]:
    before, after = _entries(saved), _entries(current)
    for name in sorted(before.keys() | after.keys()):
        if name not in before or name not in after:
            yield f"{name}: {'added' if name in after else 'removed'}"
        elif before[name] != after[name]:
            yield f"{name}: changed"
            lines = list(unified_diff(before[name], after[name], n=2))[2:]
            yield from (f"  {'...' if line.startswith('@@') else line}" for line in lines[1:_MOST_LINES])
            if len(lines) > _MOST_LINES:
                yield f"  and {len(lines) - _MOST_LINES:,} more lines"


def _entries(manifest: Manifest) -> dict[str, list[str]]:
    entries: dict[str, Any] = {
        "storage": {"namespace": manifest.namespace, "shards": manifest.shards},
        **{f"event {name}": each for name, each in manifest.events.items()},
        **{f"worker {name}": each for name, each in manifest.workers.items()},
        **{f"subscription of {each.worker} to {each.event}": each for each in manifest.subscriptions},
    }
    return {
        name: json.dumps(msgspec.to_builtins(each), indent=2, sort_keys=True).splitlines()
        for name, each in entries.items()
    }
