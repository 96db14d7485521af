import signal
from pathlib import Path

import pytest

from tests.support.process_tree import descendants, wait_until_gone

APP = """
    from eventstore import BaseSubscriptions, CloudEvent, EventStore, Subscriber
    from kit import record

    class Pinged(CloudEvent):
        event_category = "test"
        event_type = "pinged"
        data_schema = {{"type": "object"}}

    class Listener(Subscriber):
        def handle_event(self, event):
            record(release={release})

    class Subscriptions(BaseSubscriptions):
        def register(self):
            self.store.subscribe(Listener, to=Pinged)

    EventStore.configure([Subscriptions], url={url!r})
"""
PUBLISH = "EventStore.publish(Pinged(data={}))"


@pytest.fixture
def project(project):
    del project.env["EVENTSTORE_URL"]
    return project


def test_it_outlives_broken_code_and_recovers_from_being_killed(project):
    url_file = project.folder / ".eventstore" / "url"
    project.write("def broken(:")
    dev = project.start("eventstore", "dev").wait_for_output("The app cannot be loaded.")
    assert "SyntaxError" in dev.output
    project.write(APP.format(release=1, url=None))
    dev.wait_for_output("Ready:")

    second = project.cli("dev", check=False)
    assert second.returncode == 1
    assert "`eventstore dev` is already running" in second.stderr

    # With no worker, the job waits in the server.
    project.write(APP.format(release=2, url=None) + "    import os; assert 'PUBLISHER' in os.environ")
    dev.wait_for_output("The worker has stopped.")
    project.python(PUBLISH, env={"PUBLISHER": "1"})
    first_socket = Path(url_file.read_text().removeprefix("unix://"))
    started = descendants(dev.process.pid)
    dev.process.kill()
    dev.process.wait()

    project.write(APP.format(release=3, url=None))
    dev = project.start("eventstore", "dev")
    project.wait_for_records(1, release=3)
    wait_until_gone(started)
    assert not first_socket.parent.exists()

    started = descendants(dev.process.pid)
    dev.signal_all(signal.SIGINT)
    assert dev.process.wait(30) == 0
    wait_until_gone(started)
    assert not url_file.exists()


def test_it_uses_the_url_given_to_configure_and_its_worker_dies_with_it(project, redis_server):
    project.write(APP.format(release=1, url=redis_server.url))
    dev = project.start("eventstore", "dev").wait_for_output("Ready:")
    assert f"Using {redis_server.url}, as configured." in dev.output
    assert not (project.folder / ".eventstore" / "url").exists()
    started = descendants(dev.process.pid)
    dev.process.kill()
    wait_until_gone(started)


def test_it_stops_when_its_server_does(project):
    project.write(APP.format(release=1, url=None))
    dev = project.start("eventstore", "dev").wait_for_output("Running redis-server.")
    started = descendants(dev.process.pid)
    [server] = [process for process in started if process.name() == "redis-server"]
    server.kill()
    assert dev.process.wait(30) == 1
    assert "redis-server stopped with status -9" in dev.output
    wait_until_gone(started)


def test_it_needs_an_app(project):
    del project.env["EVENTSTORE_APP"]
    result = project.cli("dev", check=False)
    assert result.returncode == 2
    assert "[tool.eventstore]" in result.stderr
    assert not (project.folder / ".eventstore").exists()


@pytest.mark.thorough
def test_it_relays_the_outbox_once_its_table_exists(project):
    project.write("""
        from eventstore import ApplicationWorker, EventStore
        from kit import record

        class Note(ApplicationWorker):
            def perform(self):
                record(ran=True)

        EventStore.configure([], database_url="sqlite:///app.db")
    """)
    dev = project.start("eventstore", "dev")
    dev.wait_for_output("eventstore_outbox does not exist")
    project.python(
        """
        from sqlalchemy import create_engine
        from eventstore.contrib.sqlalchemy import metadata

        with create_engine("sqlite:///app.db").begin() as connection:
            metadata.create_all(connection)
            Note.set(session=connection).perform_async()
        """,
        env={"EVENTSTORE_URL": f"unix://{project.folder}/none"},
    )
    project.wait_for_records(1, ran=True)
    dev.stop()
    assert "Traceback" not in dev.output
