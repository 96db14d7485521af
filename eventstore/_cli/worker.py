"""`eventstore worker`."""

import math
from typing import Any

import click

from eventstore._jobs.engine import STUCK_AFTER
from eventstore._jobs.routing import QUEUE_NAME
from eventstore._supervisor.options import WorkerOptions
from eventstore._supervisor.start import run_workers

_POSITIVE = click.IntRange(min=1)


class _Seconds(click.FloatRange):
    def convert(self, value: float, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds: float = super().convert(value, param, ctx)
        if not math.isfinite(seconds):
            self.fail(f"{seconds} is not a number of seconds.", param, ctx)
        return seconds


@click.command("worker", context_settings={"show_default": True})
@click.option(
    "--queues", "-q", multiple=True, metavar="NAME...", help="Queues or namespaces.  [default: all]"
)
@click.argument("more_queues", nargs=-1, metavar="")
@click.option("--processes", type=_POSITIVE, metavar="N", default=1)
@click.option("--threads", type=_POSITIVE, metavar="N", default=8, help="Plain jobs at once, per process.")
@click.option("--tasks", type=_POSITIVE, metavar="N", default=1000, help="Async jobs at once, per process.")
@click.option(
    "--shutdown-timeout",
    type=_Seconds(min=0),
    metavar="SECONDS",
    default=25,
    help="How long running jobs get after SIGTERM.",
)
@click.option("--max-jobs", type=_POSITIVE, metavar="N", help="Replace a process after this many jobs.")
@click.option(
    "--max-memory",
    "max_memory_mb",
    type=_POSITIVE,
    metavar="MB",
    help="Replace a process that has used more.",
)
@click.option(
    "--unresponsive-after",
    type=_Seconds(min=2),
    metavar="SECONDS",
    default=300,
    help="Kill a process whose interpreter or event loop is blocked for this long.",
)
@click.option(
    "--stuck-after",
    type=_Seconds(min=0.1),
    metavar="SECONDS",
    help="Make room for other jobs when every thread has been on one job for this long.  [default: 30]",
)
@click.option("--probe", metavar="[HOST:]PORT", help="Serve /live and /ready over HTTP.")
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    help="[default: text on a terminal, otherwise json]",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    help="At info, each job's start and end is logged.  [default: info]",
)
@click.option("--log-payloads", is_flag=True, help="Log events' data and jobs' arguments too.")
@click.option("--verbose", "-v", is_flag=True, help="Short for --log-level debug.")
def command(
    queues: tuple[str, ...], more_queues: tuple[str, ...], probe: str | None, verbose: bool, **settings: Any
) -> None:
    """Run jobs, promote those that fall due, and recover lost ones."""
    if more_queues and not queues:
        raise click.UsageError(
            f"Unexpected {more_queues[0]!r}. Use --app for a module, or --queues for a queue."
        )
    asked = [name.strip() for entry in queues + more_queues for name in entry.split(",")]
    for name in asked:
        if not QUEUE_NAME.fullmatch(name):
            raise click.UsageError(f"{name!r} is not a queue's name.")
    settings["stuck_after"] = settings["stuck_after"] or min(STUCK_AFTER, settings["unresponsive_after"])
    if verbose:
        settings["log_level"] = "debug"
    run_workers(WorkerOptions("", asked, **settings), probe)
