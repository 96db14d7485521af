"""Keeps tests apart, although `configure` runs once a process and the class catalogs are process-wide.

Any test knows the classes of its own module, and of the modules under tests/ that it imports from,
but not those of another test. With the `unconfigured` fixture it starts out knowing none.
"""

import os
import sys
from contextlib import contextmanager
from inspect import ismodule
from weakref import WeakValueDictionary

import dramatiq
import pytest

from eventstore import ApplicationWorker, CloudEvent
from eventstore._app.app import App
from eventstore._config import settings
from eventstore._events.cloud_event import is_abstract, known_events
from eventstore._jobs.worker import is_concrete, known_workers

CATALOGS = (known_events, known_workers)


def _is_test_code(module_name):
    return module_name.partition(".")[0] == "tests"


def make_known(*classes):
    for cls in classes:
        if issubclass(cls, CloudEvent) and not is_abstract(cls):
            known_events.add(cls)
        elif issubclass(cls, ApplicationWorker) and is_concrete(cls):
            known_workers.add(cls)


def classes_of(module):
    """The top-level classes of a test module, and of the modules under tests/ that it imports from."""
    modules = [module]
    for each in modules:
        for value in list(vars(each).values()):
            name = value.__name__ if ismodule(value) else value.__module__ if isinstance(value, type) else ""
            if _is_test_code(name) and name in sys.modules and sys.modules[name] not in modules:
                modules.append(sys.modules[name])
    classes = [value for each in modules for value in vars(each).values() if isinstance(value, type)]
    return [cls for cls in dict.fromkeys(classes) if _is_test_code(cls.__module__)]


def forget_test_classes():
    for catalog in CATALOGS:
        kept = [cls for cls in catalog.classes() if not _is_test_code(cls.__module__)]
        catalog._by_site.clear()
        catalog._by_name.clear()
        for cls in kept:
            catalog.add(cls)


@contextmanager
def importing_a_test_module():
    """Its classes join neither the catalogs nor a store that an earlier module has configured."""
    earlier, App.current = App.current, None
    try:
        yield
    finally:
        App.current = earlier or App.current
        forget_test_classes()


class Unconfigured:
    """What the `unconfigured` fixture gives."""

    def __init__(self, module):
        self._module = module

    def keep(self, *classes):
        """Makes these classes known again; with none given, those of the test's own module."""
        make_known(*(classes or classes_of(self._module)))

    def forget(self):
        """As in a process with no application, and none of its event classes."""
        App.current = settings.configured = None
        known_events._by_name.clear()


@contextmanager
def unconfigured_process(folder):
    environment, modules = dict(os.environ), set(sys.modules)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(App, "current", None)
        patch.setattr(settings, "configured", None)
        patch.setattr(dramatiq.broker, "global_broker", None)
        patch.setattr(sys, "path", list(sys.path))
        for catalog in CATALOGS:
            patch.setattr(catalog, "_by_site", WeakValueDictionary())
            patch.setattr(catalog, "_by_name", WeakValueDictionary())
        patch.chdir(folder)
        _set_our_variables({})
        try:
            yield
        finally:
            if App.current:
                App.current.broker.close()
            _set_our_variables(environment)
            # An app that the test wrote and imported must not be the next test's.
            for name in sys.modules.keys() - modules:
                places = vars(sys.modules[name]).get("__file__") or vars(sys.modules[name]).get("__path__")
                if str(folder) in str(places):
                    del sys.modules[name]


def _set_our_variables(environment):
    for name in [name for name in os.environ if "EVENTSTORE_" in name]:
        del os.environ[name]
    os.environ.update({name: value for name, value in environment.items() if "EVENTSTORE_" in name})
