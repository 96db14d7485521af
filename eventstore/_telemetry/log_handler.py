"""The handler that our commands install. It can also take a job's lines without a LogRecord."""

import logging
import os
import select
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TextIO

from eventstore._telemetry.job_line import JobLine
from eventstore._telemetry.log_formats import FieldFormatter
from eventstore._telemetry.own_loggers import keep_loggers_enabled

_LINGER_SECONDS = 0.04
# A job that ends with this many lines waiting writes them itself, so a slow reader slows the worker down.
_MOST_WAITING = 256

_job_logger = logging.getLogger("eventstore.job")
_our_logger = logging.getLogger("eventstore")
_root = logging.getLogger()

keep_loggers_enabled("eventstore")


class LineHandler(logging.StreamHandler[TextIO]):
    def __init__(self, stream: TextIO, formatter: FieldFormatter) -> None:
        super().__init__(stream)
        self.formatter = self._own_formatter = formatter
        self._alone = [self]
        self._waiting: list[JobLine] = []
        self._writer_called = False
        self._lines_wait = threading.Event()
        os.register_at_fork(after_in_child=self._waiting.clear)
        threading.Thread(target=self._keep_writing, name="eventstore-log", daemon=True).start()

    def is_the_only_reader(self) -> bool:
        """Whether a record at INFO from the job logger would come here unchanged, and go nowhere else."""
        return (
            _root.handlers == self._alone
            and not (_job_logger.handlers or _our_logger.handlers or _job_logger.filters or self.filters)
            and _job_logger.propagate
            and _our_logger.propagate
            and self.level <= logging.INFO
            and self.formatter is self._own_formatter
            and logging.getLogRecordFactory() is logging.LogRecord
        )

    def add(self, line: JobLine) -> None:
        self._waiting.append(line)
        if not self._writer_called:
            self._writer_called = True
            self._lines_wait.set()
        elif line.job_status == "done" and len(self._waiting) >= _MOST_WAITING:
            self.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self.flush()
        super().emit(record)

    def flush(self) -> None:
        assert self.lock
        # A closed stream must not fail a job.
        with self.lock, suppress(OSError, ValueError):
            if lines := self._waiting[:]:
                del self._waiting[: len(lines)]
                for piece in self._pieces(self._own_formatter._render(lines)):
                    self.stream.write(piece)
                    self.stream.flush()
            super().flush()

    def _pieces(self, text: str) -> Iterator[str]:
        """Processes share the stream, and a pipe keeps a write whole only up to PIPE_BUF bytes."""
        with suppress(OSError):
            if stat.S_ISREG(os.fstat(self.stream.fileno()).st_mode):
                yield text
                return
        start, size = 0, select.PIPE_BUF // (1 if text.isascii() else 4)
        while start < len(text):
            end = text.rfind("\n", start, start + size) + 1 or text.index("\n", start) + 1
            yield text[start:end]
            start = end

    def _keep_writing(self) -> None:
        while self._lines_wait.wait():
            time.sleep(_LINGER_SECONDS)
            self._lines_wait.clear()
            self._writer_called = False
            self.flush()


class JobLog:
    """How this process logs its jobs. The `worker` command sets it."""

    handler: LineHandler | None = None
    payloads = False
    pid = 0
