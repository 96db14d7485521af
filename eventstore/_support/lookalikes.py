"""Refuses an attribute that is meant as one of ours, but would be ignored: misspelt, or another system's.

A class is also its author's. So a name is left alone if the class's own code reads it, if it starts with an
underscore or is a constant, or if its value is of a kind that ours never is.
"""

import dis
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta, tzinfo
from types import CodeType, FunctionType, UnionType
from typing import NamedTuple

# What `isinstance` takes.
Kind = type | UnionType

NUMBER: Kind = int | float | timedelta
LIST: Kind = list | tuple | set | frozenset
METHOD: Kind = FunctionType | classmethod | staticmethod
SETTING: Kind = NUMBER | LIST | str | dict | tzinfo | None

# Words in their own right, though each is a letter or two from a name of ours.
_WORDS = frozenset(
    {"crop", "crow", "eight", "deduplicated", "deduplicator", "queued", "queues", "registers", "retried"}
    | {"scheme", "schemas", "tabs", "tag", "taps", "upcase", "versions", "weigh", "weights"}
)


class Advice(NamedTuple):
    """What to say of a name, if its value is of this kind."""

    kind: Kind
    fix: str


def first_lookalike(cls: type, advice: Mapping[str, Advice]) -> str | None:
    """The error's text. `advice` is for the names that no spelling check would find."""
    theirs = _their_classes(cls)
    ours = _our_names([each for each in cls.__mro__[:-1] if each not in theirs])
    for owner in theirs:
        for name, value in vars(owner).items():
            if name in ours:
                continue
            if name in advice and isinstance(value, advice[name].kind):
                fix = advice[name].fix
            elif (meant := _meant(name, value, ours)) and meant not in vars(owner):
                fix = f'Did you mean "{meant}"?'
            else:
                continue
            # A base may hold a setting that only some of its subclasses use.
            if not any(is_read(each, name) for each in (cls, *type.__subclasses__(owner))):
                return (
                    f"{owner.__name__}.{name} would be ignored. {fix} If it is your own, give it another "
                    "name, such as one that starts with an underscore."
                )
    return None


def _their_classes(cls: type) -> list[type]:
    return [each for each in cls.__mro__[:-1] if not each.__module__.startswith("eventstore.")]


def _our_names(classes: list[type]) -> dict[str, Kind]:
    """What a subclass may define, with the kind of value: our `ClassVar`s, and the methods in `_hooks`."""
    names: dict[str, Kind] = {}
    for cls in classes:
        names |= dict.fromkeys(vars(cls).get("_hooks", ()), METHOD)
        for name, annotation in inspect.get_annotations(cls).items():
            if str(annotation).startswith("ClassVar") and not name.startswith("_"):
                is_open = "Callable" in annotation or annotation == "ClassVar[Any]"
                names[name] = SETTING | METHOD if is_open else SETTING
                if "type[" in annotation or annotation == "ClassVar[Any]":
                    names[name] |= type
    return names


def _meant(name: str, value: object, ours: Mapping[str, Kind]) -> str | None:
    if name.startswith("_") or name.isupper() or name in _WORDS:
        return None
    if isinstance(value, type) and not name.islower():
        return None  # A nested class.
    given = name.lower().replace("_", "")
    found = []
    for known, kind in ours.items():
        letters = known.replace("_", "")
        if not isinstance(value, kind):
            continue
        if sorted(name.split("_")) == sorted(known.split("_")):
            return known
        # Another first letter makes another word, as in height, or date_limit.
        if given[0] == letters[0] or given in (letters[1:], letters[1::-1] + letters[2:]):
            allowed = range(3 if len(letters) >= 10 else 2)
            # Between "retries" and "retired", the one with the very same letters.
            others = sorted(given) != sorted(letters)
            found += [(slips, others, known) for slips in allowed if _is_within(given, letters, slips)]
    return min(found)[-1] if found else None


def _is_within(given: str, known: str, slips: int) -> bool:
    """A slip is a letter too many, too few or wrong, or two that are swapped."""
    while given and known and given[0] == known[0]:
        given, known = given[1:], known[1:]
    if not given or not known or not slips:
        return max(len(given), len(known)) <= slips
    rests = [(given[1:], known), (given, known[1:]), (given[1:], known[1:])]
    if given[1::-1] == known[:2]:
        rests.append((given[2:], known[2:]))
    return any(_is_within(*rest, slips - 1) for rest in rests)


def is_read(cls: type, name: str) -> bool:
    """Whether the class's own code, or its bases', reads that attribute of the class or of its instance."""
    theirs = _their_classes(cls)
    classes = {"__class__", *(each.__name__ for each in theirs)}
    for member in (member for owner in theirs for member in vars(owner).values()):
        for code in _code_of(member, 4):
            first = () if isinstance(member, staticmethod) else code.co_varnames[: min(code.co_argcount, 1)]
            if _reads(code, name, {*classes, *first}):
                return True
    return False


def _reads(code: CodeType, name: str, selves: set[str]) -> bool:
    """`selves` are the variables that hold the class or its instance."""
    steps = " ".join(["", *_steps(code), ""])
    selves = selves | set(re.findall(rf"{_own(selves)} =(\w+)", steps))
    if re.search(rf"{_own(selves)} \.{re.escape(name)} ", steps):
        return True
    if re.search(rf" getattr{_own(selves)} [^.]", steps):
        # The name may be put together, as in getattr(self, f"on_{outcome}").
        texts = [text for text in code.co_consts if isinstance(text, str)]
        if name in texts or name.startswith(tuple(text for text in texts if text[1:].endswith("_"))):
            return True
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return any(_reads(each, name, selves - {*each.co_varnames, *each.co_cellvars}) for each in inner)


def _own(selves: set[str]) -> str:
    """A pattern for the steps of self, type(self), self.__class__ and super()."""
    variable = "|".join(map(re.escape, selves))
    return rf" (?:{variable}|type (?:{variable}) \(\)|super (?:\S+ \S+ )?\(\))(?: \.__class__)?"


def _steps(code: CodeType) -> Iterator[str]:
    """The bytecode, alike in every Python: `me = type(self).size` is "type", "self", "()", ".size", "=me"."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield f".{step.argval}"
        elif step.opname == "LOAD_SUPER_ATTR":
            yield f"() .{step.argval}"
        elif uses := re.findall("(LOAD|STORE)_(?:FAST|DEREF|GLOBAL)", step.opname):
            names = step.argval if len(uses) > 1 else [step.argval]  # One step may do the work of two.
            yield from (name if use == "LOAD" else f"={name}" for use, name in zip(uses, names, strict=True))
        elif step.opname not in ("COPY", "EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL"):
            yield "()" if step.opname == "CALL" else "?"


def _code_of(member: object, depth: int) -> Iterator[CodeType]:
    """The code of a method, through its decorators."""
    inner: list[object] = []
    if isinstance(member, FunctionType):
        yield member.__code__
        for cell in member.__closure__ or ():
            with suppress(ValueError):  # It is still empty.
                inner.append(cell.cell_contents)
    elif isinstance(member, property):
        inner = [member.fget, member.fset]
    elif isinstance(member, classmethod | staticmethod):
        inner = [member.__func__]
    elif hasattr(type(member), "__get__"):
        inner = list(getattr(member, "__dict__", {}).values())
    for each in inner if depth else ():
        yield from _code_of(each, depth - 1)
