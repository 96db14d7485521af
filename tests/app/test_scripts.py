"""A job that a script queues has the name that a worker knows it by, or is refused."""

import pytest

JOBS = """
import kit
from eventstore import ApplicationWorker, EventStore

class Export(ApplicationWorker):
    def perform(self):
        kit.record(worker=self.worker_name)
"""
QUEUE = """
if __name__ == "__main__":
    Export.perform_async()
    print(Export.worker_name)
"""
CONFIGURE = "EventStore.configure([])\n"


def write(project, script, *, packages=(), imports=None):
    """With `imports`, app.py is the application. Without, the script is its own."""
    project.write(JOBS + ("" if imports else CONFIGURE) + QUEUE, script)
    project.env["PYTHONPATH"] = f"{project.env.get('PYTHONPATH', '')}:{project.folder}/lib".lstrip(":")
    project.write((project.folder / "kit.py").read_text().replace(".parent", ".parent.parent"), "lib/kit.py")
    for package in packages:
        project.write("", f"{package}/__init__.py")
    if imports:
        project.write(f"from eventstore import EventStore\nEventStore.configure([], workers=[{imports!r}])")
    else:
        del project.env["EVENTSTORE_APP"]


def test_a_worker_runs_what_a_script_in_a_package_queued(project):
    write(project, "pkg/jobs.py", packages=["pkg"], imports="pkg.jobs")
    project.run("python", "pkg/jobs.py")
    project.worker()
    project.wait_for_records(1, worker="pkg.jobs.Export")


@pytest.mark.parametrize(
    ("script", "layout", "command", "module"),
    [
        ("a/b/jobs.py", {"packages": ["a", "a/b"]}, "a/b/jobs.py", "a.b.jobs"),
        ("a/b/jobs.py", {"imports": "a.b.jobs"}, "a/b/jobs.py", "a.b.jobs"),
        ("a/b/jobs.py", {}, "-m a.b.jobs", "a.b.jobs"),
        ("lib/a/jobs.py", {"imports": "a.jobs"}, "lib/a/jobs.py", "a.jobs"),
        ("a/jobs.py", {"packages": ["a"]}, "-m cProfile -o profile a/jobs.py", "a.jobs"),
        ("jobs.py", {}, "jobs.py", "jobs"),
    ],
)
def test_a_script_takes_the_name_that_it_is_imported_by(project, script, layout, command, module):
    write(project, script, **layout)
    assert project.run("python", *command.split()).stdout == f"{module}.Export\n"


@pytest.mark.parametrize(
    ("script", "command", "fix"),
    [
        ("a/jobs.py", ["a/jobs.py"], "python -m a.jobs"),
        ("my-jobs.py", ["my-jobs.py"], "Move it to a module"),
        ("a/__main__.py", ["-m", "a"], "Move it to a module"),
        ("jobs.py", ["-"], "no file that a worker can import"),
    ],
)
def test_a_name_that_cannot_be_known_is_refused(project, redis_server, script, command, fix):
    write(project, script)
    result = project.run("python", *command, input=JOBS + CONFIGURE + QUEUE, check=False)
    assert "ConfigurationError: Export cannot be queued" in result.stderr
    assert fix in result.stderr
    assert redis_server.client.keys() == []


def test_a_prompt_can_queue_only_under_a_name_that_it_gives(project):
    source = """
from eventstore import *
class Paid(Event): schema = {}
class Named(ApplicationWorker):
    worker_name = "shop.Named"
    def perform(self): ...
class Mailer(Subscriber):
    def handle_event(self, event): ...
class Group(BaseSubscriptions):
    def register(self): self.store.subscribe(Mailer, to=Paid)
EventStore.configure([Group])
Named.perform_async()
EventStore.publish(Paid(data={}))
"""
    assert (
        "ConfigurationError: Mailer cannot be queued"
        in project.run("python", "-c", source, check=False).stderr
    )
