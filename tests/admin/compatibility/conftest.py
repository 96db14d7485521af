import sys

import pytest

from tests.admin.compatibility.releases import Releases


@pytest.fixture
def releases(tmp_path, monkeypatch):
    # Two releases may have one size and one time of change, which is all that a cached module records.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Releases(tmp_path)
