"""Made redis.jsonl and shop.sql, by running app.py on commit 44d9efc. Never make them again.

A later release gets files of its own:

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python -m tests.released.make NEW_FOLDER
"""

import json
import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.projects import Project
from tests.support.servers import RedisServer, free_port

# First under a worker, which is then killed.
WORKED_ON = """
    for n in range(3):
        Limited.perform_async(n)
        Ordered.perform_async(n)
    Doomed.perform_async(7)
    Newer.perform_async("held")
    EventStore.publish(CardCharged(id="charged", data={"card": "CARD 4111", "cents": 1999}))
    EventStore.publish(OrderPlaced(id="handled", data={"order": 1}))
    commit(OrderPlaced(id="sent", data={"order": 2}))
"""
LEFT_WAITING = """
    import eventstore

    Plain.perform_async("ready", options={"name": "Müller", "empty": [], "big": 2**60, "ratio": 0.1})
    Plain.perform_async("compressed", "x" * 200_000)
    actor.send("ready")
    Plain.perform_in(600, "delayed")
    Plain.perform_in(CENTURY, "not yet")
    with eventstore.context(organization=7):
        EventStore.publish(OrderPlaced(id="ready", data={"order": 3, "note": "y" * 1_100}))
    EventStore.publish(OrderShipped(id="shipped", data={"to": "DE"}))
    EventStore.publish(OrderShipped(id="shipped-again", data={"to": "DE"}))
"""
WITHOUT_REDIS = 'commit(OrderPlaced(id="unsent", data={"order": 4}), "unsent")'


def run_the_release(project):
    project.write(Path(__file__).with_name("app.py").read_text())
    project.env["BEFORE"] = "publisher"
    with closing(sqlite3.connect(project.folder / "shop.db")) as database:
        database.execute("CREATE TABLE points (event TEXT)")
    project.cli("relay", "--create-tables")
    worker = project.worker(env={"BEFORE": "worker"})
    project.python(WORKED_ON)
    wanted = {"ready": 0, "running": 1, "waiting": 4, "scheduled": 1, "held": 1, "dead": 2}
    project.wait_for(lambda: wanted.items() <= json.loads(project.cli("status", "--json").stdout).items())
    worker.kill()
    project.python(LEFT_WAITING)
    project.python(WITHOUT_REDIS, env={"EVENTSTORE_URL": f"redis://127.0.0.1:{free_port()}"})


def commands(server):
    """They rebuild every key that does not expire. Each byte is one Latin-1 character."""
    for key, value in sorted(server.contents().items()):
        if server.client.ttl(key) != -1:
            continue
        match server.client.type(key):
            case b"string":
                yield "SET", key, value
            case b"hash":
                yield from (("HSET", key, *item) for item in sorted(value.items()))
            case b"set":
                yield "SADD", key, *sorted(value)
            case b"list":
                yield "RPUSH", key, *value
            case b"zset":
                yield from (("ZADD", key, int(score), member) for member, score in value)
            case b"stream":
                yield from (("XADD", key, id, *sum(fields.items(), ())) for id, fields in value)


def main(target):
    with tempfile.TemporaryDirectory() as folder, RedisServer() as server:
        with closing(Project(Path(folder), server.url)) as project:
            run_the_release(project)
        lines = [json.dumps(each, default=lambda raw: raw.decode("latin-1")) for each in commands(server)]
        # Tracebacks hold the folders of the machine that ran this.
        text = re.sub(r'(?<=File \\")/[^"]*?/(?=eventstore/|app\.py)', "", "\n".join(lines))
        (target / "redis.jsonl").write_text(text + "\n")
        with closing(sqlite3.connect(project.folder / "shop.db")) as database:
            (target / "shop.sql").write_text("\n".join(database.iterdump()) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
