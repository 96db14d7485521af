"""Finds each installed app's subscriptions and workers."""

import pkgutil
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from django.apps import apps
from django.utils.module_loading import module_has_submodule

from eventstore._app.registry import BaseSubscriptions
from eventstore._support.names import describe
from eventstore.errors import ConfigurationError


def app_modules(name: str) -> list[str]:
    return [
        f"{app.name}.{name}"
        for app in apps.get_app_configs()
        if app.module and module_has_submodule(app.module, name)
    ]


def groups(extra: Sequence[Any]) -> list[type[BaseSubscriptions]]:
    found = [group for module in app_modules("subscriptions") for group in _groups_in(module)]
    found += _checked(extra, 'EVENTSTORE["groups"]')
    extended = {base for group in found for base in group.__mro__[1:]}
    return [group for group in dict.fromkeys(found) if group not in extended]


def _groups_in(name: str) -> Iterator[type[BaseSubscriptions]]:
    module = import_module(name)
    if hasattr(module, "SUBSCRIPTION_GROUPS"):
        yield from _checked(module.SUBSCRIPTION_GROUPS, f"{name}.SUBSCRIPTION_GROUPS")
        return
    yield from [value for value in vars(module).values() if _is_group(value) and value.__module__ == name]
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if child.name.isidentifier() and child.name != "__main__":
            yield from _groups_in(f"{name}.{child.name}")


def _checked(listed: Any, where: str) -> list[type[BaseSubscriptions]]:
    if not isinstance(listed, list | tuple):
        raise ConfigurationError(f"{where} must be a list, got {describe(listed)}.")
    for each in listed:
        if not _is_group(each):
            raise ConfigurationError(f"{where} must list BaseSubscriptions classes, got {describe(each)}.")
    return list(listed)


def _is_group(value: Any) -> bool:
    # Not isinstance, which would evaluate a lazy object, and so perhaps run a query.
    return issubclass(type(value), type) and issubclass(value, BaseSubscriptions)
