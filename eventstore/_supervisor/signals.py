"""A process's hold on its signals, which the application or a library may take while it is imported."""

import signal
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress


class Signals:
    """`alarm` is readable, for `select`, when a signal has come."""

    def __init__(self) -> None:
        self.alarm, self._writer = socket.socketpair()
        self.alarm.setblocking(False)
        self._writer.setblocking(False)

    def claim(self, handlers: Mapping[int, Callable[[], object]]) -> None:
        signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        for number, handler in handlers.items():
            signal.signal(number, lambda *_, handler=handler: handler())
        # Command-line libraries restore the default, with which a write to a closed socket is fatal.
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handlers)

    def received(self) -> set[int]:
        """Since the last call, whoever's handler ran for them."""
        with suppress(BlockingIOError):
            return set(self.alarm.recv(4096))
        return set()
