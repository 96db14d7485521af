import os
import shutil
import socket
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis

from eventstore.errors import EventStoreError
from tests.support.internals import claim_project, local_server
from tests.support.waiting import wait_for

REDIS = shutil.which("redis-server")


@pytest.fixture
def url_file(tmp_path):
    path = tmp_path / "a project" / ".eventstore" / "url"
    path.parent.parent.mkdir()
    with claim_project(path):
        yield path


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """An empty folder that is the whole PATH."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def fake(url_file, programs):
    with local_server(url_file) as server, connect(server) as client:
        assert server.program is None
        yield client


def connect(server):
    return redis.Redis.from_url(server.url, protocol=2, socket_timeout=30)


def test_it_is_private_and_keeps_its_data_between_runs(url_file):
    with local_server(url_file) as server, connect(server) as client:
        assert url_file.read_text() == server.url
        assert client.config_get("port") == {"port": "0"}
        folder = Path(server.url.removeprefix("unix://")).parent
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        client.set("job", "kept")
    assert not url_file.exists()
    assert not folder.exists()
    assert (url_file.parent / ".gitignore").read_text() == "*\n"
    with local_server(url_file) as server, connect(server) as client:
        assert client.get("job") == b"kept"


def test_valkey_will_do(url_file, programs):
    script = programs / "valkey-server"
    script.write_text(f'#!/bin/sh\nexec {REDIS} "$@"\n')
    script.chmod(0o755)
    with local_server(url_file) as server, connect(server) as client:
        assert server.program == "valkey-server"
        assert client.info()["aof_enabled"] == 1


@pytest.mark.parametrize("name", ["long" * 30, "50%41 #?"])
def test_an_awkward_temporary_folder_is_avoided(url_file, tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / name))
    with local_server(url_file) as server, connect(server) as client:
        assert client.ping()


def test_a_server_that_cannot_start_is_explained(url_file):
    (url_file.parent / "appendonly.aof").write_text("damaged\n")
    with (
        pytest.raises(EventStoreError, match=r"(?s)redis-server stopped.*redis\.log.*append only file"),
        local_server(url_file),
    ):
        pass
    assert not url_file.exists()


def test_fakeredis_carries_large_and_binary_values(fake):
    value = os.urandom(6_000_000)
    fake.set("large", value)
    assert fake.get("large") == value
    assert fake.eval("return {1, {ARGV[1], false}, ''}", 0, b"\r\n\xff") == [1, [b"\r\n\xff", None], b""]


def test_fakeredis_reports_errors_and_carries_on(fake):
    with pytest.raises(redis.ResponseError, match="boom"):
        fake.eval("error('boom')", 0)
    with pytest.raises(redis.exceptions.NoScriptError):
        fake.evalsha("0" * 40, 0)
    assert fake.incr("count") == 1


def test_fakeredis_blocks_until_a_push(fake):
    assert fake.blpop(["wake"], 0.01) is None
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(fake.blpop, ["wake"], 25)
        wait_for(lambda: fake.connection_pool._in_use_connections)
        fake.rpush("wake", "up")
        assert waiting.result() == (b"wake", b"up")


def test_fakeredis_gives_nothing_to_a_client_that_left(fake, url_file):
    with socket.socket(socket.AF_UNIX) as leaver:
        leaver.connect(url_file.read_text().removeprefix("unix://"))
        leaver.shutdown(socket.SHUT_RD)
        fake.rpush("wake", "up")
        leaver.sendall(b"*3\r\n$5\r\nBLPOP\r\n$4\r\nwake\r\n$1\r\n0\r\n")
        # The server hangs up once it has failed to reply.
        wait_for(lambda: hung_up(leaver), "the server to hang up")
    assert fake.lrange("wake", 0, -1) == [b"up"]


def hung_up(connection):
    try:
        connection.send(b"*")
    except ConnectionError:
        return True
    return False
