"""From a URL to connections, without ever showing its password."""

from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from redis.connection import Connection, parse_url

from eventstore._redis.primary import Primary
from eventstore._redis.sentinels import Connect, Place, Servers
from eventstore.errors import ConfigurationError

# Together these keep a call to an unreachable Redis under 5 s. A URL's query can change them.
_DEFAULTS = {"socket_connect_timeout": 1.5, "socket_timeout": 3.0}
_FIXED = {"protocol": 2, "decode_responses": False, "retry_on_timeout": False, "driver_info": None}

_FORMS = (
    "Use redis://[user:password@]host:port/db, rediss:// for TLS, unix:///path, or "
    "redis+sentinel://host:port,host:port/service. Escape a password with urllib.parse.quote."
)


class Address(NamedTuple):
    label: str
    new_connection: Connect
    primary: Primary | None = None  # Behind Sentinel, it has the host and port to connect to.


def parse_address(url: str) -> Address:
    try:
        address = _parse(url)
        address.new_connection()  # Opens nothing, but refuses an unknown option.
    except (ValueError, TypeError, AttributeError):
        # The library's own message may quote part of the password.
        raise ConfigurationError(f"The Redis URL cannot be read. {_FORMS}") from None
    return address


def _parse(url: str) -> Address:
    parts = urlsplit(url)
    hosts = parts.netloc.rpartition("@")[2]
    if parts.scheme != "unix":
        # An "@" after the host means that an unescaped password was cut short and taken for the host.
        cut_short = "@" in parts.path + parts.fragment + parts.query.partition("=")[0]
        if cut_short or not hosts:
            raise ValueError
    elif not parts.path:
        raise ValueError
    label = f"{parts.scheme}://{hosts}{parts.path}"
    if parts.scheme.endswith("+sentinel"):
        return _through_sentinel(label, url, hosts)
    if parts.scheme != "unix" and parts.path.strip("/"):
        int(parts.path.strip("/"))  # redis-py would quietly use database 0.
    options = _options(url)
    connection_class = options.pop("connection_class", Connection)
    return Address(label, partial(connection_class, **options))


def _options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = _DEFAULTS | parse_url(url) | _FIXED  # type: ignore[no-untyped-call]
    options.pop("max_connections", None)
    return options


def _through_sentinel(label: str, url: str, hosts: str) -> Address:
    parts = urlsplit(url)
    service, _, database = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError
    credentials = parts.netloc.removesuffix(hosts)
    scheme = parts.scheme.removesuffix("+sentinel")
    options = _options(f"{scheme}://{credentials}primary/{int(database or 0)}?{parts.query}")
    connection_class = options.pop("connection_class", Connection)
    sentinel_options = {name: value for name, value in options.items() if name.startswith("ssl_")} | _FIXED
    for name in ("username", "password"):
        sentinel_options[name] = options.pop(f"sentinel_{name}", None)
    places = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinels = [Place(place.hostname or "", place.port or 26379) for place in places]
    to_redis = partial(connection_class, **options)
    servers = Servers(partial(connection_class, **sentinel_options), to_redis)
    return Address(label, to_redis, Primary(sentinels, service, servers))
