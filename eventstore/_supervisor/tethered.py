"""Processes that end with the command that started them, however that command ends."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any, Self

# Its input is a pipe that only we hold, so it reads the end of it even if we get SIGKILL.
_TETHER = 'read -r _; kill -TERM "$0"'

PYTHON = (sys.executable, "-P")


class Tethered:
    """In a session of its own, so that Ctrl-C reaches only us, and we choose the order of stopping."""

    def __init__(self, command: Sequence[str], *, grace: float, **options: Any) -> None:
        self._grace = grace
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
        self.pid = self._process.pid
        self._tether = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def exit_code(self) -> int | None:
        code = self._process.poll()
        if code is not None and self._tether.returncode is None:
            # The process id is free for reuse now.
            self._tether.kill()
            self._tether.communicate()
        return code

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(self._grace)
        except subprocess.TimeoutExpired:
            os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()
        self.exit_code()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def start_worker(*arguments: str, shutdown_timeout: float, **options: Any) -> Tethered:
    command = [*PYTHON, "-m", "eventstore", "worker", f"--shutdown-timeout={shutdown_timeout}", *arguments]
    # Longer than the worker's own deadline, so that it gets to hand back its jobs.
    return Tethered(command, grace=shutdown_timeout + 5, **options)
