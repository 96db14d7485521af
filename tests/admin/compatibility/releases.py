"""Releases of an application, each loaded in this process as if it were the only one."""

import json
import os
import textwrap
from importlib import invalidate_caches

from tests.support.commands import invoke
from tests.support.isolation import unconfigured_process

HEAD = """
import dramatiq
from datetime import *
from decimal import Decimal
from typing import *
from pydantic import *
from eventstore import ApplicationWorker, BaseSubscriptions, CloudEvent, EventStore, Subscriber

SUBSCRIPTIONS, OPTIONS = [], {}

def subscribe(worker, to, **options):
    SUBSCRIPTIONS.append((worker, {"to": to, **options}))
"""
TAIL = """
class Shop(BaseSubscriptions):
    def register(self):
        for worker, options in SUBSCRIPTIONS:
            self.store.subscribe(worker, **options)

EventStore.configure([Shop], **OPTIONS)
"""


def app(source):
    return HEAD + textwrap.dedent(source) + TAIL


def _class(head, attributes, *methods):
    body = [f"{name} = {value!r}" for name, value in attributes.items()] + list(methods)
    return f"class {head}:\n" + "".join(f"    {line}\n" for line in body or ["pass"])


def obj(*required, closed=False, **properties):
    typed = {name: {"type": each} if isinstance(each, str) else each for name, each in properties.items()}
    schema = {"type": "object", "properties": typed, "required": list(required)}
    return schema | ({"additionalProperties": False} if closed else {})


def event(schema=True, *, name="Paid", upcast=False, **attributes):
    attributes = {"event_category": "shop", "event_type": name.lower(), "data_schema": schema} | attributes
    methods = ["upcast = classmethod(lambda cls, data, version: data)"] if upcast else []
    return _class(f"{name}(CloudEvent)", attributes, *methods)


def subscriber(*events, name="Mail", **attributes):
    source = _class(f"{name}(Subscriber)", attributes, "def handle_event(self, event): pass")
    return source + "".join(f"subscribe({name}, {each})\n" for each in events)


def worker(parameters="", *, name="Export", **attributes):
    return _class(f"{name}(ApplicationWorker)", attributes, f"def perform(self, {parameters}): pass")


def actor(parameters="", **options):
    return f"@dramatiq.actor(**{options!r})\ndef resize({parameters}): pass\n"


class Releases:
    def __init__(self, folder):
        self.folder = folder
        self.url = None

    def run(self, source, *arguments, exits=0, then=None):
        """Runs a command in that release. `then` is code for it to run once it is configured."""
        (self.folder / "app.py").write_text(app(source) + textwrap.dedent(then or ""))
        invalidate_caches()
        with unconfigured_process(self.folder):
            os.environ.update({"EVENTSTORE_APP": "app"} | ({"EVENTSTORE_URL": self.url} if self.url else {}))
            result = invoke(*arguments)
        assert exits is None or result.exit_code == exits, result.output
        return result

    def save(self, source, **options):
        path = self.folder / "manifest.json"
        path.write_text(self.run(source, "manifest", **options).stdout)
        return path

    def check(self, old, new, *options):
        result = self.run(new, "check", "--against", self.save(old), "--json", *options, exits=None)
        report = json.loads(result.stdout)
        assert result.exit_code == (0 if report["passed"] else 1)
        return report

    def verdict(self, old, new):
        """As "fail: change path, ...", "warn: ..." or "pass"."""
        report = self.check(old, new)
        changes = ", ".join(f"{each['change']} {each['path'] or ''}".strip() for each in report["findings"])
        return f"{'warn' if report['passed'] else 'fail'}: {changes}" if changes else "pass"
