"""Publishing from gunicorn and uWSGI, which fork after the application has published."""

import json
import signal
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from tests.support.certificates import Authority
from tests.support.projects import BIN, Project
from tests.support.servers import RedisServer, free_port

GUNICORN = "gunicorn web:application --bind 127.0.0.1:{port} --workers 2 --config serving.py"
GUNICORN_CONFIG = """
control_socket_disable = True

def post_worker_init(worker):
    worker.log.info("Has booted")
"""
UWSGI = "--http-socket 127.0.0.1:{port} --module web --master --need-app --die-on-term --processes 2"
# Each with how many requests it serves at once.
SERVERS = {
    "preload": (f"{GUNICORN} --preload", 2),
    "gevent": (f"{GUNICORN} --worker-class gevent", 12),
    "gevent_after_import": (f"{GUNICORN} --worker-class gevent --preload", 12),
    "gevent_before_import": (f"{GUNICORN} --worker-class gevent --preload", 12),
    "uwsgi": (UWSGI, 2),
    "uwsgi_threads": (f"{UWSGI} --threads 3", 6),
}
QUICK = {("preload", "none"), ("gevent_after_import", "sqlalchemy"), ("gevent_before_import", "django")}
CASES = [
    pytest.param(server, database, marks=() if (server, database) in QUICK else pytest.mark.thorough)
    for server in SERVERS
    for database in ("none", "sqlalchemy", "django")
    # Django itself cannot tell greenlets' connections apart if it is imported before the patch.
    if (server, database) != ("gevent_after_import", "django")
]


@pytest.fixture
def site(tmp_path, redis_server):
    """Its default shard is behind TLS, since `ssl` is the module that a late patch upsets most."""
    authority, port = Authority(tmp_path), free_port()
    with RedisServer(**authority.redis_options(port), tls_auth_clients="no") as server:
        site = Project(tmp_path, f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={authority.certificate}")
        site.write(Path(__file__).with_name("web_app.py").read_text())
        site.write(GUNICORN_CONFIG, "serving.py")
        site.env["MAIL_URL"] = redis_server.url
        site.waiting = lambda: [each.client.hlen("eventstore:jobs") for each in (server, redis_server)]
        yield site
        site.close()


def start(site, name, port):
    command = SERVERS[name][0].format(port=port).split()
    if name.startswith("uwsgi"):
        assert (BIN / "uwsgi").exists(), "uWSGI is not installed. Run `pip install uwsgi`."
        command = ["uwsgi", *command, "--pythonpath", ".", "--home", sys.prefix]
    web = site.start(*command)

    def is_listening():
        with socket.socket() as probe:
            assert web.process.poll() is None, web.output
            return probe.connect_ex(("127.0.0.1", port)) == 0

    site.wait_for(is_listening, "the web server")
    # A worker of Gunicorn's that is still booting misses the signal to stop.
    return web if name.startswith("uwsgi") else web.wait_for_output("Has booted", times=2)


@pytest.mark.parametrize(("server", "database"), CASES)
def test_each_request_publishes_in_its_own_context_and_transaction(request, site, server, database):
    site.env["DATABASE"] = database
    if database != "none":
        postgres = request.getfixturevalue("postgres")
        site.env |= {"SQL_URL": postgres.url, "DJANGO_DATABASE": json.dumps(postgres.django)}
    patch = "from gevent import monkey; monkey.patch_all()\n" * (server == "gevent_before_import")
    starts = 0 if server == "gevent" else 1 if database == "django" else 2
    if server == "gevent" and database != "none":
        site.python("")  # Or both processes would create the tables.
    site.write(f"{patch}from app import application, warm_up\n{'warm_up()' * bool(starts)}", "web.py")
    port, at_once = free_port(), SERVERS[server][1]
    web = start(site, server, port)

    def get(name):
        url = f"http://127.0.0.1:{port}/?name={name}&others={at_once}"
        with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
            return int(response.read())

    names = [f"{kind}{number}" for number in range(4) for kind in ("kept", "undone", "plain")]
    with ThreadPoolExecutor(len(names)) as pool:
        answers = [pool.submit(get, name) for name in names]
    assert not any(each.exception() for each in answers), web.output
    assert web.process.pid not in {each.result() for each in answers}
    if server.startswith("uwsgi"):  # A thread that the master has at the fork may hang or crash a worker.
        assert psutil.Process(web.process.pid).num_threads() == 1

    expected = Counter({(name, name): 2 for name in names if database == "none" or "undone" not in name})
    expected += Counter({("start", None): starts})
    assert site.waiting() == [expected.total()] * 2  # No relay has run, so each commit has sent its own.
    web.process.send_signal(signal.SIGTERM)
    assert web.process.wait(20) == 0
    assert "Traceback" not in web.output

    site.worker()
    site.wait_for(lambda: site.waiting() == [0, 0], "the jobs")
    for worker in ("Bill", "Mail"):
        handled = site.records(worker=worker)
        assert Counter((each["name"], each["user"]) for each in handled) == expected
        assert len({each["id"] for each in handled}) == len(handled)
    if database != "none":
        assert postgres.value("SELECT count(*) FROM eventstore_history") == expected.total()
