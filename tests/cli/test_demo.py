import os
import pty
import re
import shutil
import signal
import subprocess
import tempfile
import termios
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx
import pytest
from click import unstyle

from tests.dashboard.pages import PAGES, links, text
from tests.support.commands import invoke
from tests.support.doc_pages import ROOT
from tests.support.process_tree import descendants, wait_until_gone
from tests.support.projects import BIN

RUNS = {
    "UpdateHeadPipelineWorker": 1,
    "PipelinesOnboardedWorker": 2,
    "IndexMergeRequestWorker": 1,
    "CreateReviewTodosWorker": 1,
    "RequireApprovalsWorker": 1,
    "RemoveInaccessibleTodosWorker": 2,
    "ExportProjectWorker": 1,
    "RecordActivityWorker": 2,
}


@pytest.fixture(autouse=True)
def _leaves_no_file(project):
    # Short, or the demo would put its socket elsewhere.
    with tempfile.TemporaryDirectory(prefix="es-", dir="/tmp") as folder:
        project.env["TMPDIR"] = folder
        yield
        assert not list(Path(folder).iterdir())


def test_it_shows_each_worker_and_touches_nothing_of_the_users(project, redis_server):
    for module in ("app", "events", "subscriptions", "workers"):
        project.write("raise SystemExit('The demo imported a module of the user.')", f"{module}.py")
    before = sorted(project.folder.iterdir())
    connections = redis_server.client.info()["total_connections_received"]

    env = {"CODEHOST_DATABASE": str(project.folder / "mine.sqlite3"), "COLUMNS": "20"}
    output = project.cli("--url", redis_server.url, "demo", env=env).stdout

    assert {name: output.count(f"handled by {name} ") for name in RUNS} == RUNS
    assert "head pipeline: none -> 2\n" in output
    assert "Rebuilt pipeline_counts from 2 events" in output
    assert "pipelines counted by a projection: 999 -> 2\n" in output
    assert "\x1b" not in output
    assert sorted(project.folder.iterdir()) == before
    assert redis_server.client.info()["total_connections_received"] == connections


@pytest.mark.thorough
def test_on_a_narrow_terminal_and_with_no_redis(project):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 30))
    env = project.env | {"PATH": str(project.folder), "COLUMNS": ""}
    shown = b""
    with subprocess.Popen([BIN / "eventstore", "demo"], cwd=project.folder, env=env, stdout=terminal) as demo:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # noqa: PTH123 (a descriptor)
            while chunk := reader.read(4096):
                shown += chunk

    assert demo.returncode == 0
    output = unstyle(shown.decode())
    assert max(map(len, output.splitlines())) <= 30
    assert {name: output.count(name) for name in RUNS} == RUNS
    assert "Nothing is kept." in " ".join(output.split())


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("subscriptions/__init__.py", "    OnboardingSubscriptions,\n", "", "OnboardedWorker did not run."),
        ("workers/onboarding.py", "= first_id", "= {}['oops']", "OnboardedWorker raised KeyError('oops')."),
    ],
    ids=["unsubscribed", "raising"],
)
def test_it_fails_when_the_application_is_broken(project, file, old, new, complaint):
    checkout = project.folder / "checkout"
    for folder in ("eventstore", "codehost", "events", "subscriptions", "workers", "tests/reference_app"):
        shutil.copytree(ROOT / folder, checkout / folder)
    (checkout / file).write_text((checkout / file).read_text().replace(old, new))

    result = project.cli("demo", check=False, env={"PYTHONPATH": str(checkout)})

    assert result.returncode == 1
    assert complaint in result.stderr
    assert 'Expected "the project\'s first pipeline" to be 1.' in result.stderr


@pytest.mark.parametrize(
    ("number", "moment"), [(signal.SIGINT, "1. A pipeline"), (signal.SIGTERM, "Jobs go through")]
)
def test_it_cleans_up_when_stopped(project, number, moment):
    demo = project.start("eventstore", "demo").wait_for_output(moment)
    demo.signal_all(signal.SIGSTOP)  # So that it cannot finish while its processes are listed.
    started = descendants(demo.process.pid)
    demo.signal_all(number)
    demo.signal_all(signal.SIGCONT)
    assert demo.process.wait(30) == 128 + number
    wait_until_gone(started)


@pytest.mark.thorough
def test_the_dashboard_shows_it_all_even_with_no_redis(project):
    demo = project.start("eventstore", "demo", "--dashboard", env={"PATH": str(project.folder)})
    address = re.search(r"http://127\.0\.0\.1:\d+/", demo.wait_for_output("Ctrl-C").output)[0]
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
        [job, *_] = project.wait_for(lambda: links(client.get("/dead"), r"/job\?"), "a dead job")
        assert "ConnectionRefusedError" in text(client.get(job))

        def one_says(event_class, pattern):
            events = links(client.get("/events", params={"type": event_class}), r"/event\?")
            return any(re.search(pattern, text(client.get(link))) for link in reversed(events))

        for story in [
            ("PipelineFinishedEvent", r"dead DeliverWebhookWorker .*3 attempts"),
            ("PipelineFinishedEvent", r"done DeliverWebhookWorker .*2 attempts"),
            ("PipelineCreatedEvent", r"skipped UpdateHeadPipelineWorker"),
            ("HeadPipelineUpdatedEvent", r"done IndexMergeRequestWorker .*Caused by PipelineCreatedEvent"),
        ]:
            project.wait_for(partial(one_says, *story), story)
        assert {client.get(path).status_code for path in (*PAGES, "/metrics")} == {200}

    started = descendants(demo.process.pid)
    demo.signal_all(signal.SIGINT)
    assert demo.process.wait(30) == 0
    wait_until_gone(started)


@pytest.mark.parametrize(
    ("destination", "status", "complaint"),
    [("", 2, "is not empty"), ("kit.py", 2, "is a file"), ("kit.py/inside", 1, "cannot be written")],
)
def test_copy_overwrites_nothing(project, destination, status, complaint):
    result = invoke("demo", "--copy", project.folder / destination)
    assert (result.exit_code, complaint in result.stderr) == (status, True)
    assert [path.name for path in project.folder.iterdir()] == ["kit.py"]
