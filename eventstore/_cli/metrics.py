"""`eventstore metrics`."""

import logging
import signal
import socket
from contextlib import suppress
from http.server import ThreadingHTTPServer

import click

from eventstore._admin.servers import require_urls
from eventstore._cli.output import warn
from eventstore._supervisor.logs import set_up_logging
from eventstore._support.text import printable
from eventstore.errors import ConfigurationError

logger = logging.getLogger("eventstore.metrics")


@click.command("metrics")
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", help="Keep serving them over HTTP.")
@click.option("--host", metavar="ADDRESS", help="Where to listen.  [default: 127.0.0.1]")
@click.pass_context
def command(ctx: click.Context, port: int | None, host: str | None) -> None:
    """Print the whole application's Prometheus metrics, or serve them."""
    if host and port is None:
        raise click.UsageError("--host needs --port.")
    from eventstore._admin.collector import EventStoreCollector, generate_latest

    collector = EventStoreCollector()
    require_urls()
    if port is None:
        click.echo(printable(generate_latest(collector).decode()), nl=False)
        for trouble in collector.unreachable.values():
            warn(trouble)
        ctx.exit(1 if collector.unreachable else 0)
    _serve(collector, host or "127.0.0.1", port)


def _serve(collector: object, host: str, port: int) -> None:
    from prometheus_client import CollectorRegistry, MetricsHandler

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    class Handler(MetricsHandler):
        timeout = 10
        registry = CollectorRegistry()
        registry.register(collector)  # type: ignore[arg-type]

    try:
        server = Server((host, port), Handler)
    except (OSError, TypeError, UnicodeError) as error:
        raise ConfigurationError(
            f"Cannot listen on {host!r}, port {port}: {error}. Choose another --host or --port."
        ) from None
    set_up_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with server, suppress(KeyboardInterrupt):
        shown = f"[{host}]" if ":" in host else host
        logger.info("Serving metrics at http://%s:%d/metrics", shown, server.server_port)
        server.serve_forever()
