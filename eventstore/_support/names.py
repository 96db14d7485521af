"""Names of classes, and suggestions for misspelt ones."""

import traceback
from collections.abc import Iterable
from pathlib import Path


def module_name(cls: type) -> str:
    """The module as another process imports it, so a script and its worker agree on names."""
    return str(vars(cls).get("_importable_module", cls.__module__))


def dotted_name(cls: type) -> str:
    return f"{module_name(cls)}.{cls.__name__}"


def definition_site(cls: type) -> str:
    return f"{module_name(cls)}.{cls.__qualname__}"


def is_local(cls: type) -> bool:
    """Made inside a function, such as a factory or a test, so each run makes a class of its own."""
    return "<locals>" in cls.__qualname__


def is_redefinition(first: type, second: type) -> bool:
    """One top-level class statement, run twice: by a reload, or as a script and as a module."""
    return definition_site(first) == definition_site(second) and not is_local(first)


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    """A sentence that starts with a space, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(str(word), list(choices), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def describe(thing: object) -> str:
    """Says what was given in place of a class, without showing any value."""
    if isinstance(thing, type):
        return f"the class {thing.__name__}"
    return "None" if thing is None else f"an instance of {type(thing).__name__}"


def describe_failure(error: BaseException) -> str:
    """An error's class and place, without its text, which may quote a payload."""
    where = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {where.name}, at line {where.lineno} of {Path(where.filename).name}"
