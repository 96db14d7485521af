import json

import pytest
import sqlalchemy

from eventstore.contrib.sqlalchemy import metadata
from tests.support.doc_pages import ROOT, lay_out

GROUP = """
from eventstore import BaseSubscriptions
from shop.subscriptions import ShopSubscriptions

class {0}({1}):
    def register(self):
        print("{0}")
"""


def test_discovery_and_dotted_paths_with_no_connection(site, redis_server):
    project = site.project
    for name, group, base in [
        ("plus/subscriptions.py", "Extension", "ShopSubscriptions"),
        ("listed/subscriptions/__init__.py", "Listed", "BaseSubscriptions"),
        ("listed/subscriptions/unlisted.py", "Unlisted", "BaseSubscriptions"),
        ("nested/subscriptions/inner.py", "Inner", "BaseSubscriptions"),
        ("extra.py", "Extra", "BaseSubscriptions"),
    ]:
        listing = "SUBSCRIPTION_GROUPS = [Listed]" if group == "Listed" else ""
        project.write(GROUP.format(group, base) + listing, name)
    project.write("", "nested/subscriptions/__init__.py")
    project.write("", "nested/workers/__init__.py")
    project.write("print('workers')", "nested/workers/inner.py")
    site.set(
        INSTALLED_APPS=["shop", "eventstore.contrib.django", "plus", "listed", "nested"],
        EVENTSTORE={"GROUPS": ["extra.Extra"], "user_loader": "string.capwords", "Namespace": "shop"},
    )
    before = redis_server.client.info()["total_connections_received"]
    printed = site.python(
        """
        from django.test import modify_settings
        from tests.support.internals import current_app
        with modify_settings(INSTALLED_APPS={"remove": "plus"}):
            store = current_app()
        print(len(store.subscriptions), store.settings.namespace, connection.connection)
        print(Noted(data={}, current_user="ada").current_user)
        """
    ).stdout
    assert printed.split() == ["workers", "Extension", "Listed", "Inner", "Extra", "0", "shop", "None", "Ada"]
    assert redis_server.client.info()["total_connections_received"] == before


def test_mistakes_in_the_setting(site):
    mistakes = [
        ({"NAMESPAEC": "a"}, 'unknown key "NAMESPAEC". Did you mean "namespace"?'),
        ({"namespace": "a", "NAMESPACE": "b"}, "twice"),
        ({"database_url": "postgresql://a:hunter2@b/c"}, 'give "database" an alias'),
        ({"replica": "postgresql://a:hunter2@b/c"}, "is no alias in DATABASES"),
        ({"replica": "default"}, "is the primary"),
        ({"on_error": "shop.nothing"}, 'EVENTSTORE["on_error"] cannot be imported'),
        ({"middleware": "a.B"}, "must be a list"),
        ([], "must be a dict"),
    ]
    printed = site.python(
        f"""
        from django.test import override_settings
        from tests.support.internals import read_setting
        for setting, _ in {mistakes!r}:
            try:
                with override_settings(EVENTSTORE=setting):
                    read_setting()
            except ConfigurationError as error:
                print(error)
        """
    ).stdout
    assert "hunter2" not in printed
    for line, (_, expected) in zip(printed.splitlines(), mistakes, strict=True):
        assert expected in line


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("subscriptions", "import not_installed", "No module named 'not_installed'"),
        ("workers", "import not_installed", "No module named 'not_installed'"),
        ("subscriptions", "import eventstore; eventstore.EventStore.configure([])", "Remove your own call"),
    ],
)
def test_a_broken_module_is_not_hidden(site, name, source, expected):
    site.project.write(source, f"broken/{name}.py")
    site.set(INSTALLED_APPS=["eventstore.contrib.django", "broken"])
    assert expected in site.manage("check", check=False).stderr


def layout(url):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    inspector = sqlalchemy.inspect(engine)
    return {
        table: (
            [(c["name"], str(c["type"]), c["nullable"], c["default"]) for c in inspector.get_columns(table)],
            inspector.get_pk_constraint(table)["constrained_columns"],
            [(index["name"], index["column_names"]) for index in inspector.get_indexes(table)],
        )
        for table in metadata.tables
    }


def test_the_migrations_equal_the_models_and_sqlalchemys_tables(site, postgres):
    site.set(DATABASES={"default": postgres.django, "lite": site.sqlite("lite")})
    site.python(
        """
        call_command("check", fail_level="DEBUG", databases=list(connections))
        call_command("makemigrations", "eventstore", check=True)
        for alias in connections:
            call_command("migrate", database=alias)
        """
    )
    for url in (postgres.url, f"sqlite:///{site.project.folder}/lite.sqlite3"):
        migrated, engine = layout(url), sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        metadata.drop_all(engine)
        metadata.create_all(engine)
        assert migrated == layout(url)


def test_the_command_passes_everything_through(site):
    assert "Usage: manage.py eventstore [OPTIONS] COMMAND" in site.manage("eventstore", "--help").stdout
    misused = site.manage("eventstore", "worker", "--settings=settings", "--threads=0", check=False)
    assert (misused.returncode, "--threads" in misused.stderr) == (2, True)
    called = site.python(
        """
        import io, pytest
        from django.core.management import CommandError
        call_command("eventstore", "dead", "list", "--json", stdout=(output := io.StringIO()))
        with pytest.raises(CommandError) as failure:
            call_command("eventstore", "nonsense")
        print(f"[{output.getvalue()}, {failure.value.returncode}]")
        """
    )
    assert json.loads(called.stdout) == [[], 2]


def test_dev_from_another_folder(site):
    project = site.project
    site.python("Job.perform_async('a')")
    elsewhere = project.write("", "elsewhere/pyproject.toml").parent
    launch = "import os; from sys import *; os.chdir(argv[1]); os.execv(executable, [executable, *argv[2:]])"
    dev = project.start("python", "-c", launch, elsewhere, project.folder / "manage.py", "eventstore", "dev")
    project.wait_for_records(1, noted="a")
    dev.stop()


def test_the_plain_command_needs_settings(site):
    app = "--app=eventstore.contrib.django.app"
    refused = site.project.cli(app, "worker", check=False)
    assert (refused.returncode, "DJANGO_SETTINGS_MODULE is not set" in refused.stderr) == (2, True)


def test_the_examples_in_the_docs(project):
    lay_out(ROOT / "docs/integrations/django.md", project)
    assert "2 passed" in project.run("python", "-m", "pytest", "-q", "-p", "no:cacheprovider").stdout
