"""The plugin, in a user's project and real pytest processes."""

import re

import pytest

from tests.support.projects import Project

APP = """
    from eventstore import CloudEvent, EventStore

    class Placed(CloudEvent):
        event_category, event_type, data_schema = "shop", "placed", {"type": "object"}

    EventStore.configure([])
"""

USES_THE_FIXTURE = """
    import pytest
    from app import EventStore, Placed

    @pytest.mark.parametrize("number", range(4))
    def test_starts_empty(event_store, number):
        EventStore.publish(Placed(data={}))
        assert len(event_store.published) == 1
"""

UNITTEST_CASE = """
    import unittest
    from app import EventStore, Placed
    from eventstore.testing import *

    class Case(unittest.TestCase):
        def test_entered(self):
            with IsolatedStore() as store, publish_event(Placed):
                EventStore.publish(Placed(data={}))
                store.drain()

        def test_unentered_in_a_case(self):
            publish_event(Placed)
"""


@pytest.fixture
def user(tmp_path):
    project = Project(tmp_path)
    project.write(APP)
    # Compiled modules are kept, or pytest would rewrite each plugin again in every process.
    del project.env["PYTHONDONTWRITEBYTECODE"]
    return project


def run_pytest(user, *arguments, autoload=True, check=True):
    env = {} if autoload else {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = ("-q", "-W", "error", "-p", "no:hypothesispytest", "-p", "no:anyio", *arguments)
    return user.run("python", "-m", "pytest", *options, env=env, check=check).stdout


@pytest.mark.parametrize("arguments", [(), ("-p", "eventstore.testing")], ids=["installed", "also named"])
def test_the_plugin_alone_changes_nothing(user, arguments):
    user.write(
        """
        import sys

        def test_nothing_is_loaded(request):
            assert request.config.pluginmanager.has_plugin("eventstore")
            assert request.fixturenames == ["request"]
            assert not {"app", "dramatiq", "redis", "fakeredis", "pydantic", "msgspec"} & set(sys.modules)
        """,
        "test_it.py",
    )
    assert "1 passed" in run_pytest(user, "-p", "no:django", *arguments)


def test_works_under_xdist_when_named_on_the_command_line(user):
    user.write(USES_THE_FIXTURE, "test_it.py")
    assert "4 passed" in run_pytest(
        user, "-p", "eventstore.testing", "-p", "xdist", "-n", "2", autoload=False
    )


def test_an_expectation_that_is_never_entered_fails_its_test(user):
    user.write('pytest_plugins = ["eventstore.testing"]', "conftest.py")
    user.write(USES_THE_FIXTURE, "test_fixture.py")
    user.write(UNITTEST_CASE, "test_case.py")
    user.write(
        """
        from app import EventStore, Placed
        from eventstore.testing import not_publish_event, publish_event

        def test_unentered():
            not_publish_event(Placed)

        def test_narrowed_too_late():
            expectation = publish_event(Placed)
            with expectation:
                EventStore.publish(Placed(data={}))
            expectation.with_data({"order": 1})

        def test_own_error():
            publish_event(Placed)
            raise KeyError("mine")

        def test_the_next_is_not_blamed():
            pass

        def test_unmet():
            with publish_event(Placed):
                pass
        """,
        "test_it.py",
    )
    output = run_pytest(user, autoload=False, check=False)
    assert set(re.findall(r"^FAILED \S+::test_(\w+)", output, re.MULTILINE)) == {
        "unentered",
        "unentered_in_a_case",
        "narrowed_too_late",
        "own_error",
        "unmet",
    }
    assert "5 failed, 6 passed in" in output
    assert "test_it.py:6: not_publish_event(Placed) was never entered" in output
    assert "KeyError: 'mine'" in output
    assert "_expectations.py" not in output


def test_the_helpers_need_no_pytest(user):
    user.write(UNITTEST_CASE, "test_case.py")
    without_pytest = (
        "import sys, unittest; sys.modules.update(pytest=None, _pytest=None); unittest.main('test_case')"
    )
    output = user.run("python", "-c", without_pytest, check=False).stderr
    assert "FAIL: test_unentered_in_a_case" in output
    assert "Ran 2 tests" in output
    assert "FAILED (failures=1)" in output
