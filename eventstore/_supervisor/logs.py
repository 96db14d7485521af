"""Logging for the commands that keep running."""

import logging
import os
import sys
import threading

from eventstore._telemetry.log_formats import JsonFormatter, TextFormatter
from eventstore._telemetry.log_handler import JobLog, LineHandler
from eventstore._telemetry.own_loggers import keep_loggers_enabled


def set_up_logging(format: str | None = None, level: str | None = None, *, payloads: bool = False) -> None:
    """Call it after importing the application, whose own handlers stay unless a `format` is given."""
    root, ours = logging.getLogger(), logging.getLogger("eventstore")
    number = logging.getLevelNamesMapping()[(level or "info").upper()]
    keep_loggers_enabled("eventstore", "dramatiq")
    unheard = all(isinstance(handler, logging.NullHandler) for handler in root.handlers)
    if unheard:
        root.setLevel(max(number, logging.INFO))
    if format or unheard:
        for handler in root.handlers[:]:
            if getattr(handler, "stream", None) in (sys.stdout, sys.stderr):
                root.removeHandler(handler)
        as_text = format == "text" if format else sys.stderr.isatty()
        JobLog.handler = LineHandler(sys.stderr, TextFormatter() if as_text else JsonFormatter())
        root.addHandler(JobLog.handler)
    if level or ours.level == logging.NOTSET:
        ours.setLevel(number)
    if logging.getLogger("dramatiq").level == logging.NOTSET:
        logging.getLogger("dramatiq").setLevel(max(number, logging.WARNING))
    JobLog.payloads, JobLog.pid = payloads, os.getpid()


def flush_logs(patience: float) -> None:
    """For a process that must end, even if nobody reads its output."""
    if JobLog.handler:
        flushing = threading.Thread(target=JobLog.handler.flush, daemon=True)
        flushing.start()
        flushing.join(patience)
