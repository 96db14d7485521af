"""HTTP probes for Kubernetes and the like: /live and /ready."""

import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from eventstore.errors import ConfigurationError


def serve_probes(address: str, checks: Mapping[str, Callable[[], bool]]) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            check = checks.get(self.path.partition("?")[0])
            self.send_response(404 if check is None else 200 if check() else 503)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            pass

    host, _, port = address.rpartition(":")
    try:
        server = ThreadingHTTPServer((host or "127.0.0.1", int(port)), Handler)
    except (OSError, ValueError, OverflowError) as error:
        raise ConfigurationError(
            f"The probe cannot listen on {address!r}: {error}. Give [HOST:]PORT."
        ) from None
    threading.Thread(target=server.serve_forever, args=(60,), name="eventstore-probe", daemon=True).start()
