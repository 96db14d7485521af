"""Noticing that the user wants a command to end."""

import signal


class StopRequest:
    """Set by Ctrl-C, SIGTERM or a closed terminal. A flag, since an exception could cut a clean-up short."""

    def __init__(self) -> None:
        self.signal_number = 0
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
                signal.signal(number, self._note)

    def is_set(self) -> bool:
        return self.signal_number != 0

    def _note(self, number: int, frame: object) -> None:
        self.signal_number = number
