import json
import signal

from tests.sql.rig import only_servers, postgres_unless_thorough, queued
from tests.support.apps import app
from tests.support.postgres import DRIVER
from tests.support.servers import RedisServer

APP = """
from sqlalchemy import create_engine, text

class Onward(ApplicationWorker):
    def perform(self, n):
        record(n=n)

class Once(Subscriber):
    inbox = True
    async def handle_event(self, event):
        await self.session.execute(text("INSERT INTO effects VALUES (:n)"), event.data)
        await Onward.set(session=self.session).aenqueue(event.data["n"])

EventStore.configure(subscribing(Once), database_url={ours!r})
engine = create_engine({url!r})
"""

KILLED_PUBLISHER = """
commit = engine.dialect.do_commit
engine.dialect.do_commit = lambda connection: (commit(connection), os.kill(os.getpid(), 9))
event = Ping(data={"n": 1})
with engine.begin() as connection:
    EventStore.publish(event, session=connection)
    EventStore.publish(event, session=connection)
"""


@postgres_unless_thorough
def test_a_publisher_killed_between_commit_and_send(rig, project):
    as_async = rig.url.replace("sqlite:", "sqlite+aiosqlite:").replace(f"+{DRIVER}:", "+asyncpg:")
    project.write(app(APP.format(url=rig.url, ours=as_async)))
    rig.sql("DROP TABLE eventstore_inbox")
    assert project.python(KILLED_PUBLISHER, check=False).returncode == -signal.SIGKILL
    assert (rig.queued(), rig.rows()) == ([], 2)

    report = json.loads(project.cli("relay", "--create-tables", "--once", "--json").stdout)
    assert report == {"relayed": 2, "set_aside": 0, "errors": []}
    worker = project.worker("--processes", "1")
    project.wait_for_records(1)
    project.wait_for(lambda: not rig.redis.client.exists("eventstore:jobs"))
    assert worker.stop() == 0
    assert (rig.effects(), len(project.records())) == ([1], 1)


@only_servers
def test_the_relay_outlives_both_servers_and_stops_on_sigterm(rig, project, database):
    project.write(app(APP.format(url=rig.url, ours=rig.url)))
    with RedisServer() as redis:
        relay = project.start("eventstore", "relay", "--url", redis.url).wait_for_output("Ready:")
        rig.configure().engine.dispose()
        database.server.kill()
        relay.wait_for_output(f'{database.name}\\" failed')
        database.server.start()
        redis.kill()
        rig.commit_unsent(1, 2)
        relay.wait_for_output("Redis at")
        redis.start()
        relay.wait_for_output("has recovered")
        project.wait_for(lambda: rig.rows() == 0)
        assert queued(redis) == [1, 2]
        assert relay.stop() == 0
