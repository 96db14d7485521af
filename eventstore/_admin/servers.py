"""The Redis servers that an admin call works on."""

from collections.abc import Callable
from typing import TypeVar

from eventstore._broker.redis_broker import RedisBroker
from eventstore._config.settings import NoApp, Settings, active_settings
from eventstore._event_store import current_store
from eventstore._storage.link import Link, RedisTrouble
from eventstore._storage.shards import shard_links
from eventstore.errors import ConfigurationError

T = TypeVar("T")


def servers() -> dict[str, Link]:
    """The application's, by name. With no application, the one at the URL, in the default namespace."""
    try:
        broker = current_store().broker
    except NoApp:
        return shard_links(Settings())
    if not isinstance(broker, RedisBroker):
        raise ConfigurationError(
            f"This needs eventstore's own broker, but the app passes broker= ({type(broker).__name__}) to "
            "EventStore.configure. Leave out broker=, or use that broker's own tools."
        )
    return dict(broker._links)


def from_each_server(call: Callable[[Link], T]) -> tuple[list[T], dict[str, str]]:
    """The answers, and the trouble with each shard that gave none. Raises if none did."""
    answers, troubles = [], {}
    for shard, link in servers().items():
        try:
            answers.append(call(link))
        except RedisTrouble as trouble:
            troubles[shard] = str(trouble)
    if not answers:
        raise RedisTrouble(" ".join(troubles.values()))
    return answers, troubles


def has_app() -> bool:
    """Imports it, if nothing has yet."""
    try:
        current_store()
    except NoApp:
        return False
    return True


def declared_queues() -> set[str]:
    try:
        return current_store().broker.get_declared_queues()
    except NoApp:
        return set()


def app_settings() -> Settings:
    try:
        return active_settings()
    except NoApp:
        return Settings()
