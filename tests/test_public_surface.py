"""What the user docs show keeps working. test_docs.py runs the examples; this finds the names in the rest."""

import ast
import inspect
import pkgutil
import re
import textwrap
from contextlib import suppress
from importlib import import_module

import eventstore
from tests.support import commands
from tests.support.doc_pages import PAGES, blocks

USER_PAGES = [page for page in PAGES if "internals" not in page.parts]
TEXT = "\n".join(page.read_text() for page in USER_PAGES)
# Django's app cannot be imported without a project, so tests/contrib/django runs its page.
DJANGO = "eventstore.contrib.django"


def public_modules(package=eventstore):
    yield package
    for child in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not child.name.startswith("_") and (name := f"{package.__name__}.{child.name}") != DJANGO:
            yield from public_modules(import_module(name))


def exported_names():
    return [f"{each.__name__}.{name}" for each in public_modules() for name in getattr(each, "__all__", ())]


def code_shown():
    for page in USER_PAGES:
        for block in blocks(page, "python") + blocks(page, "py"):
            with suppress(SyntaxError):  # A fragment.
                yield from ast.walk(ast.parse(textwrap.dedent(block)))


def find(name):
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def test_whatever_the_docs_import_is_exported():
    shown = {
        (node.module, alias.name)
        for node in code_shown()
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "eventstore"
        for alias in node.names
        if not node.module.startswith(DJANGO) and alias.name != "*"
    }
    shown |= set(re.findall(r"^::: (eventstore[\w.]*)\.(\w+)$", TEXT, re.MULTILINE))
    exported = {(each.__name__, name) for each in public_modules() for name in getattr(each, "__all__", ())}
    exported |= {tuple(each.__name__.rsplit(".", 1)) for each in public_modules()}
    assert len(shown) > 30
    assert shown - exported == set()


def test_every_exported_name_loads():
    assert [name for name in exported_names() if find(name) is None] == []


def test_whatever_the_docs_call_on_an_exported_class_takes_those_keywords():
    checked = 0
    for node in code_shown():
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=owner), attr=method)):
                if owner == "eventstore" or owner in eventstore.__all__:
                    function = getattr(getattr(eventstore, owner, eventstore), method)
                    keywords = {each.arg: None for each in node.keywords if each.arg}
                    inspect.signature(function).bind_partial(**keywords)
                    checked += 1
    assert checked > 30


def test_every_command_and_flag_that_the_docs_show_exists(unconfigured):
    shown = set(re.findall(r"(?:^\$ |`)eventstore ([a-z][^`|#<>\n]*)", TEXT, re.MULTILINE))
    missing = []
    for line in shown:
        first, second, *_ = [*line.split(), ""]
        usage = commands.run(first, "--help").stdout
        if "\nCommands:" in usage and re.fullmatch("[a-z]+", second):
            usage = commands.run(first, second, "--help").stdout
        missing += [(flag, line) for flag in re.findall(r"--[\w-]+", line) if flag not in usage]
    assert len(shown) > 30
    assert missing == []
