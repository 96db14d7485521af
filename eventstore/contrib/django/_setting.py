"""The EVENTSTORE setting, checked, with its dotted paths imported."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.module_loading import import_string

from eventstore._app.event_store import EventStore
from eventstore._support.names import describe, did_you_mean
from eventstore.errors import ConfigurationError

_ALIAS_FOR_URL = {"database_url": "database", "replica_url": "replica"}
_KEYS = sorted(_ALIAS_FOR_URL.get(name, name) for name in inspect.signature(EventStore.configure).parameters)


class Aliases(NamedTuple):
    primary: str
    replica: str | None


def read_setting() -> tuple[Aliases, dict[str, Any]]:
    """The rest are `configure`'s arguments."""
    options = _with_lower_case_keys(getattr(settings, "EVENTSTORE", {}))
    primary, replica = options.pop("database", DEFAULT_DB_ALIAS), options.pop("replica", None)
    require_alias(primary, 'EVENTSTORE["database"]')
    if replica is not None:
        require_alias(replica, 'EVENTSTORE["replica"]')
    if replica == primary:
        raise ConfigurationError(f'EVENTSTORE["replica"] is "{replica}", which is the primary. Leave it out.')
    options.setdefault("cron_timezone", settings.TIME_ZONE or "UTC")
    for key in ("groups", "workers", "middleware"):
        if not isinstance(options.setdefault(key, []), list | tuple):
            raise ConfigurationError(f'EVENTSTORE["{key}"] must be a list, got {describe(options[key])}.')
    for key in options.keys() & {"user_loader", "organization_loader", "on_error", "broker"}:
        options[key] = _imported(key, options[key])
    middleware = [_imported("middleware", each) for each in options["middleware"]]
    options["middleware"] = [each() if isinstance(each, type) else each for each in middleware]
    groups = [_imported("groups", each) for each in options["groups"]]
    options["groups"] = [
        group for each in groups for group in (each if isinstance(each, list | tuple) else [each])
    ]
    return Aliases(primary, replica), options


def require_alias(alias: object, where: str) -> None:
    # The value is not shown, since it may be a URL with a password.
    if not isinstance(alias, str) or alias not in connections:
        raise ConfigurationError(
            f"{where} is no alias in DATABASES.{did_you_mean(alias, connections)} "
            f"Choose from: {', '.join(connections)}."
        )


def _with_lower_case_keys(setting: object) -> dict[str, Any]:
    if not isinstance(setting, Mapping):
        raise ConfigurationError(f"The EVENTSTORE setting must be a dict, got {describe(setting)}.")
    options = {}
    for given, value in setting.items():
        key = str(given).lower()
        if key in _ALIAS_FOR_URL:
            raise ConfigurationError(
                f'EVENTSTORE has "{given}". Under Django, give "{_ALIAS_FOR_URL[key]}" an alias in DATABASES.'
            )
        if key not in _KEYS:
            hint = did_you_mean(key, _KEYS) or f" Choose from: {', '.join(_KEYS)}."
            raise ConfigurationError(f'EVENTSTORE has the unknown key "{given}".{hint}')
        if key in options:
            raise ConfigurationError(f'EVENTSTORE has "{key}" twice, in different letter case. Keep one.')
        options[key] = value
    return options


def _imported(key: str, value: Any) -> Any:
    try:
        return import_string(value) if isinstance(value, str) else value
    except ImportError as error:
        raise ConfigurationError(f'EVENTSTORE["{key}"] cannot be imported: {error}') from error
