"""Tests go through the public API or tests/support, so that moving the package's inside costs little."""

import re
from pathlib import Path

import pytest

from tests.support import internals

HERE = Path(__file__).parent
# By text, so that it also finds code that a test writes into a project, and names given to monkeypatch.
PRIVATE = re.compile(r"\beventstore(\.\w+)*(\._[a-z]| import (\w+, )*_[a-z])")
SOURCES = {
    str(path.relative_to(HERE)): path.read_text()
    for path in HERE.rglob("*.py")
    if HERE / "support" not in path.parents and path != Path(__file__)
}


@pytest.mark.parametrize(
    ("line", "is_private"),
    [
        ("from eventstore._redis.lease import Lease", True),
        ("from eventstore.testing import IsolatedStore, _engine", True),
        ('monkeypatch.setattr("eventstore.dashboard._server.serving", None)', True),
        ("from eventstore.testing import IsolatedStore", False),
        ("eventstore.__all__", False),
    ],
)
def test_the_rule_knows_a_private_module(line, is_private):
    assert bool(PRIVATE.search(line)) == is_private


def test_only_the_support_folder_names_a_private_module():
    found = [name for name, text in SOURCES.items() if PRIVATE.search(text)]
    assert found == [], "Use the public API or a command. If neither reaches it, add to tests/support."


def test_no_internal_is_listed_that_no_test_needs():
    words = set(re.findall(r"\w+", "".join(text for text in SOURCES.values() if "support.internals" in text)))
    assert sorted(internals.PLACES.keys() - words) == []


def test_every_listed_internal_is_there():
    for name, place in internals.PLACES.items():
        if "django" not in place:  # Its modules need a project.
            getattr(internals, name)
