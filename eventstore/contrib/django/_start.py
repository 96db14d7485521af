"""Wires Django into the store, and configures it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial

from django.conf import settings
from django.db import router
from django.utils.module_loading import import_string

from eventstore._app.app import App
from eventstore._app.event_store import EventStore
from eventstore._execution import event_loop
from eventstore._jobs.policies import asking
from eventstore._sql import backend
from eventstore.contrib.django import _discovery
from eventstore.contrib.django._backend import DjangoBackend
from eventstore.contrib.django._connections import TendConnections, fresh_connections, serve_and_wait
from eventstore.contrib.django._replica import ReplicaRouter
from eventstore.contrib.django._setting import read_setting
from eventstore.contrib.django._sqlite import begin_immediately
from eventstore.errors import ConfigurationError


@cache  # Django calls `ready` again when a test overrides INSTALLED_APPS.
def start() -> None:
    aliases, options = read_setting()
    groups = _discovery.groups(options.pop("groups"))
    if App.current is not None:
        raise ConfigurationError(
            "eventstore.contrib.django calls EventStore.configure itself. Remove your own call, "
            "and move its options to the EVENTSTORE setting."
        )
    options["workers"] = [*_discovery.app_modules("workers"), *options["workers"]]
    options["middleware"] = [TendConnections(), *options["middleware"]]
    backend.register(partial(DjangoBackend, aliases))
    begin_immediately(aliases.primary)
    asking.surroundings = fresh_connections
    event_loop.wait_for = serve_and_wait
    if aliases.replica:
        router.routers.insert(0, ReplicaRouter(aliases, list(router.routers)))
    EventStore.configure(groups, **options)
    # Afterwards, since these modules may declare actors that need the broker and its middleware.
    _discovery.import_tasks()
    _serve_task_backends()


def _serve_task_backends() -> None:
    """Django makes a backend at its first use, but a worker process must know the queues when it starts."""
    backends = getattr(settings, "TASKS", None)  # Before Django 6, this may be a setting of the project's.
    for alias, params in backends.items() if isinstance(backends, Mapping) else ():
        with suppress(ImportError, LookupError, TypeError):  # Django's own check reports these.
            if hasattr(backend_class := import_string(params["BACKEND"]), "_serve"):
                backend_class(alias, params)._serve()
