"""A user's project in a folder of its own, driven through real processes."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from importlib import invalidate_caches
from pathlib import Path
from unittest import mock

import psutil

from tests.support.waiting import wait_for

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
NOT_INSTALLED = f"{Path(__file__).with_name('not_installed')}{os.pathsep}"
# Only under pytest: `make chaos` and the benchmarks run Python as it comes.
QUICK_START = f"{Path(__file__).with_name('quick_start')}{os.pathsep}" if "pytest" in sys.modules else ""

# The module `kit`, which a project's code can import.
KIT = '''
import json, os, time
from pathlib import Path

HERE = Path(__file__).parent

def record(**fields):
    """Appends one line to the ledger, which the test reads with `project.records()`."""
    line = json.dumps({"pid": os.getpid(), "at": time.time(), **fields}) + "\\n"
    descriptor = os.open(HERE / "ledger.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, line.encode())
    os.close(descriptor)

def is_open(gate):
    return (HERE / f"{gate}.open").exists()

def wait_until_open(gate):
    """Blocks until the test calls `project.open(gate)`."""
    while not is_open(gate):
        time.sleep(0.01)
'''


def clean_environment():
    return {
        name: value
        for name, value in os.environ.items()
        if "EVENTSTORE" not in name and "PYTEST" not in name and name != "DATABASE_URL"
    }


class Background:
    """A command that keeps running, in a process group of its own."""

    def __init__(self, command, project, log, env):
        self._log = log
        self._family = set()
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command,
                cwd=project.folder,
                env=project.env | env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._family.add(psutil.Process(self.process.pid))

    def family(self):
        """It and its descendants, with any that an earlier call saw and that are orphans now."""
        for member in [member for member in self._family if member.is_running()]:
            with suppress(psutil.Error):
                self._family.update(member.children(recursive=True))
        self._family = {member for member in self._family if member.is_running()}
        return self._family

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for_output(self, text, times=1):
        wait_for(lambda: self.output.count(text) >= times, repr(text), context=lambda: self.output)
        self.family()
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(40)

    def signal_all(self, number):
        """A terminal's signal goes to its process group. The death or freeze of a host takes everything."""
        if number in (signal.SIGKILL, signal.SIGSTOP):
            self._signal_group(signal.SIGSTOP)  # So that it starts no more.
        if number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT):
            for member in self.family():
                with suppress(psutil.Error):
                    member.send_signal(number)
        self._signal_group(number)

    def _signal_group(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()


class Project:
    def __init__(self, folder, url=None):
        self.folder = folder
        self.env = clean_environment() | {"EVENTSTORE_APP": "app", "PYTHONDONTWRITEBYTECODE": "1"}
        self.env["PYTHONPATH"] = NOT_INSTALLED + QUICK_START + (os.environ.get("PYTHONPATH") or str(ROOT))
        if url:
            self.env["EVENTSTORE_URL"] = url
        self._running = []
        self.write(KIT, "kit.py")

    def write(self, source, name="app.py"):
        self._install_for(source)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return path

    def _install_for(self, source):
        # FastAPI requires OpenTelemetry.
        if any(name in source for name in ("opentelemetry", "fastapi", "gevent")):
            self.env["PYTHONPATH"] = self.env["PYTHONPATH"].removeprefix(NOT_INSTALLED)

    def run(self, *command, check=True, env=None, **options):
        self._install_for(str(command))
        result = subprocess.run(
            [BIN / command[0], *map(str, command[1:])],
            cwd=self.folder,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=100,
            **({"stdin": subprocess.DEVNULL} if "input" not in options else {}) | options,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def python(self, source, **options):
        """Runs code that has everything from `app` imported."""
        return self.run("python", "-c", f"from app import *\n{textwrap.dedent(source)}", **options)

    def cli(self, *arguments, **options):
        return self.run("eventstore", *arguments, **options)

    def ask(self, *arguments, exits=0, env=None):
        """As `cli`, for a fraction of the cost: the app is loaded in this process, and then forgotten."""
        # Not at the top, since the benchmarks have no pytest, and the released code has another inside.
        from tests.support import commands, isolation

        invalidate_caches()
        with (
            isolation.unconfigured_process(self.folder),
            mock.patch.dict(os.environ, self.env | (env or {})),
            mock.patch.object(sys, "dont_write_bytecode", True),
        ):
            return commands.run(*arguments, exits=exits)

    def start(self, *command, env=None):
        log = self.folder / f"process-{len(self._running)}.log"
        self._running.append(Background([BIN / command[0], *map(str, command[1:])], self, log, env or {}))
        return self._running[-1]

    def worker(self, *arguments, env=None):
        return self.start("eventstore", "worker", *arguments, env=env).wait_for_output("Ready:")

    def open(self, gate):
        (self.folder / f"{gate}.open").touch()

    def records(self, **matching):
        ledger = self.folder / "ledger.jsonl"
        lines = ledger.read_bytes().split(b"\n")[:-1] if ledger.exists() else []
        return [row for row in map(json.loads, lines) if matching.items() <= row.items()]

    def wait_for(self, condition, what="the condition", **options):
        return wait_for(condition, what, context=self.logs, **options)

    def wait_for_records(self, count, **matching):
        self.wait_for(lambda: len(self.records(**matching)) >= count, f"{count} records of {matching}")
        return self.records(**matching)

    def logs(self):
        return "\n".join(running.output[-4000:] for running in self._running)

    def close(self):
        for running in self._running:
            running.kill()
