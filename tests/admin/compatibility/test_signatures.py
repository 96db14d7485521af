"""The comparison of signatures, against what Python does with every small call."""

import inspect
from itertools import combinations, product

from tests.support.internals import _parameters, mismatches

SIGNATURES = """
    ; a; a=0; b; a, b; a, b=0; a=0, b=0; b, a; b=0, a=0; a, /; b, /; a=0, /; a, /, b; a, /, b=0; *, a; *, a=0;
    a, *, b; a, *, b=0; *, a, b=0; *r; **k; *r, **k; a, *r; a=0, *r; a, **k; b=0, **k; *r, a=0; a, *r, **k;
    a, c=0, b=0; a, c=0, *r, **k; a, /, **k
"""


def bindings(function):
    """For each call that the function takes, the value that each of its named arguments gets."""
    found = {}
    for count, size in product(range(4), range(3)):
        for keywords in combinations("abc", size):
            try:
                found[count, keywords] = function(*range(1, count + 1), **{name: name for name in keywords})
            except TypeError:
                continue
    return found


def test_no_call_is_refused_or_misread_unless_that_is_reported():
    functions = {text.strip(): eval(f"lambda {text.strip()}: locals()") for text in SIGNATURES.split(";")}
    calls = {text: bindings(function) for text, function in functions.items()}
    wrong = []
    for old, new in product(functions, repeat=2):
        found = list(mismatches(*(_parameters(inspect.signature(functions[each])) for each in (old, new))))
        fits = all(
            call in calls[new]
            and all(
                calls[new][call].get(name, got[name]) == got[name] for name in {*"abc"} & {*got} if got[name]
            )
            for call, got in calls[old].items()
        )
        if not found and not fits:
            wrong.append((old, new))
        assert old != new or not found
    assert wrong == []
