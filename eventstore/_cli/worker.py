"""`eventstore worker`."""

import logging
import math
import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from eventstore._app.app import current_app
from eventstore._cli.common import app_and_url_options
from eventstore._config.project import app_name
from eventstore._jobs.engine import RECYCLING, STUCK_AFTER
from eventstore._jobs.routing import QUEUE_NAME
from eventstore._supervisor.leaving import do_not_wait_for_threads, exit_within
from eventstore._supervisor.logs import set_up_logging
from eventstore._supervisor.options import WorkerOptions, expand_queues
from eventstore._supervisor.signals import Signals
from eventstore._supervisor.supervisor import Supervisor
from eventstore._support.names import did_you_mean
from eventstore.errors import ConfigurationError

logger = logging.getLogger("eventstore.worker")

_POSITIVE = click.IntRange(min=1)
# The least that the exit handlers of the supervisor's own copy of the application get.
_FAREWELL_SECONDS = 0.5


def _finite(ctx: click.Context, parameter: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not math.isfinite(seconds):
        raise click.BadParameter(f"{seconds} is not a number of seconds.")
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
    type=click.FloatRange(min=0),
    callback=_finite,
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
    type=click.FloatRange(min=2),
    callback=_finite,
    metavar="SECONDS",
    default=300,
    help="Kill a process whose interpreter or event loop is blocked for this long.",
)
@click.option(
    "--stuck-after",
    type=click.FloatRange(min=0.1),
    callback=_finite,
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
@app_and_url_options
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
    signals, stop_signals = Signals(), [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Respect nohup.
        stop_signals.append(signal.SIGHUP)
    # PID 1 gets no signal for which it has no handler, and the import may be slow.
    signals.claim(dict.fromkeys(stop_signals, sys.exit))
    folder = Path.cwd()
    broker = current_app().broker
    os.chdir(folder)  # The processes look for the application from here.
    if signals.received() & {*stop_signals}:
        return
    settings["stuck_after"] = settings["stuck_after"] or min(STUCK_AFTER, settings["unresponsive_after"])
    if verbose:
        settings["log_level"] = "debug"
    options = WorkerOptions(app_name() or "", asked, **settings)
    set_up_logging(options.log_format, options.log_level)

    declared = broker.get_declared_queues()
    for queue in set(expand_queues(asked, declared)) - declared:
        logger.warning('No worker is routed to the queue "%s".%s', queue, did_you_mean(queue, declared))
    connections = list(current_app().connections.values())
    if RECYCLING not in current_app().engine().features and (options.max_jobs or options.max_memory_mb):
        raise ConfigurationError(
            "--max-jobs and --max-memory need eventstore's own broker. Leave out broker=."
        )
    for connection in connections:
        logger.info("Starting on %s.", connection.label)

    supervisor = Supervisor(options, connections, signals)
    if probe:
        from eventstore._supervisor.probe import serve_probes

        serve_probes(probe, {"/live": supervisor.is_live, "/ready": supervisor.is_ready})
    seconds_left = max(supervisor.run(stop_signals), _FAREWELL_SECONDS)
    exit_within(seconds_left)
    do_not_wait_for_threads(seconds_left)
