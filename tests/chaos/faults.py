"""Each fault is a generator: it strikes, yields for as long as the fault lasts, and then heals."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM
from typing import NamedTuple

from tests.support.kit import LIFETIME_MS

BRIEF = (0.1, 1.0)
PAST_THE_SOCKET_TIMEOUT = (3.5, 4.5)
PAST_THE_LEASE = (LIFETIME_MS / 1000 + 5, LIFETIME_MS / 1000 + 6)


class Fault(NamedTuple):
    name: str
    targets: str  # The list in the rig from which its target is drawn.
    seconds: tuple[float, float]
    act: Callable


def signal_child(number):
    def act(host):
        with host.at_work() as child:
            host.forget(child)
            host.note("struck", [child])
            os.kill(child, number)
        yield

    return act


def signal_host(number, *, whole=False):
    def act(host):
        with host.at_work():
            host.note("struck", host.every_child())
            (host.running.signal_all if whole else host.signal)(number)
        yield
        host.start()

    return act


def kill_publisher(publisher):
    publisher.signal(SIGKILL)
    yield
    publisher.start()


def stop_child(*, past_the_lease):
    def act(host):
        with host.at_work() as child:
            os.kill(child, SIGSTOP)
            if past_the_lease:
                _note_freeze(host, [child])
        yield
        with suppress(ProcessLookupError):
            os.kill(child, SIGCONT)

    return act


def stop_group(host):
    with host.at_work():
        host.running.signal_all(SIGSTOP)
        _note_freeze(host, host.every_child())
    yield
    host.running.signal_all(SIGCONT)


def _note_freeze(host, pids):
    # A signal takes a moment to land, and the time noted must fall within the freeze.
    time.sleep(0.5)
    host.note("frozen", pids)


def cut_connections(proxy):
    proxy.cut()
    yield


def drop_replies(proxy):
    proxy.drops_replies = True
    yield
    proxy.drops_replies = False


def hold_requests(proxy):
    proxy.flowing.clear()
    yield
    proxy.flowing.set()


def disconnect_clients(server):
    server.client.client_kill_filter(_type="normal")
    yield


def restart_server(number):
    def act(server):
        server.process.send_signal(number)
        server.process.wait()
        yield
        server.start()

    return act


def stop_server(server):
    server.process.send_signal(SIGSTOP)
    yield
    server.process.send_signal(SIGCONT)


FAULTS = [
    Fault("SIGKILL a worker process", "hosts", BRIEF, signal_child(SIGKILL)),
    Fault("SIGKILL a supervisor", "hosts", BRIEF, signal_host(SIGKILL)),
    Fault("SIGKILL a whole host", "hosts", BRIEF, signal_host(SIGKILL, whole=True)),
    Fault("SIGTERM a worker process", "hosts", BRIEF, signal_child(SIGTERM)),
    Fault("SIGTERM a supervisor", "hosts", BRIEF, signal_host(SIGTERM)),
    Fault("SIGSTOP a worker process briefly", "hosts", BRIEF, stop_child(past_the_lease=False)),
    Fault(
        "SIGSTOP a worker process past its lease", "hosts", PAST_THE_LEASE, stop_child(past_the_lease=True)
    ),
    Fault("SIGSTOP a whole host past its lease", "hosts", PAST_THE_LEASE, stop_group),
    Fault("SIGKILL a publisher", "publishers", BRIEF, kill_publisher),
    Fault("cut connections", "proxies", BRIEF, cut_connections),
    Fault("drop replies", "proxies", BRIEF, drop_replies),
    Fault("deliver requests late", "proxies", PAST_THE_SOCKET_TIMEOUT, hold_requests),
    Fault("disconnect every client", "servers", BRIEF, disconnect_clients),
    Fault("SIGKILL Redis", "servers", BRIEF, restart_server(SIGKILL)),
    Fault("SIGTERM Redis", "servers", BRIEF, restart_server(SIGTERM)),
    Fault("SIGSTOP Redis", "servers", PAST_THE_SOCKET_TIMEOUT, stop_server),
]
