import json
import signal


def test_publishing_in_transactions(any_site):
    default = any_site.settings["DATABASES"]["default"] | {"ATOMIC_REQUESTS": True}
    any_site.set(
        DATABASES={"default": default, **{name: any_site.sqlite(name) for name in ("other", "third")}}
    )
    passed = 14 if "postgresql" in default["ENGINE"] else 13
    assert f"{passed} passed" in any_site.pytest("publishing_checks.py").stdout


def test_on_sqlite_another_writer_cannot_fail_a_transaction_that_has_read(site):
    databases = {name: site.sqlite(name) for name in ("default", "other", "replica", "chosen")}
    site.set(DATABASES=databases, EVENTSTORE={"replica": "replica"})
    site.python(
        """
        import sqlite3
        from contextlib import closing, suppress
        from django import VERSION
        from django.db import OperationalError

        def commits_beside_a_writer(alias):
            call_command("migrate", run_syncdb=True, database=alias, verbosity=0)
            with closing(sqlite3.connect(connections[alias].settings_dict["NAME"], timeout=0)) as writer:
                with suppress(OperationalError), transaction.atomic(alias):
                    Entry.objects.using(alias).count()
                    with suppress(sqlite3.OperationalError):
                        writer.execute("BEGIN IMMEDIATE")
                    Entry.objects.using(alias).create(name="a")
            return Entry.objects.using(alias).exists()

        assert commits_beside_a_writer("default")
        assert commits_beside_a_writer("other")
        assert not commits_beside_a_writer("replica")
        if VERSION >= (5, 1):
            connections["chosen"].settings_dict["OPTIONS"]["transaction_mode"] = "DEFERRED"
            assert not commits_beside_a_writer("chosen")
        """
    )


def test_the_relay_sends_what_a_killed_publisher_committed_and_nothing_twice(any_site):
    killed = any_site.python(
        """
        import os, signal
        from eventstore.contrib.django.models import OutboxRow
        OutboxRow.objects.create(id="0", transaction_id="0", format=1, created_ms=0, size=1, payload=b"?")
        with transaction.atomic():
            EventStore.publish(Noted.of("sent"))
        with transaction.atomic():
            EventStore.publish(Noted.of("left"))
            Job.perform_async("last")
            commit = connection.commit
            connection.commit = lambda: (commit(), os.kill(os.getpid(), signal.SIGKILL))
        """,
        migrate=True,
        check=False,
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    relayed = any_site.manage("eventstore", "relay", "--once", "--json", check=False)
    assert (relayed.returncode, json.loads(relayed.stdout)) == (
        1,
        {"relayed": 3, "set_aside": 1, "errors": []},
    )
    any_site.project.worker(
        "--threads=1", "--app=eventstore.contrib.django.app", env={"DJANGO_SETTINGS_MODULE": "settings"}
    )
    any_site.project.wait_for_records(1, noted="last")
    assert any_site.noted() == ["sent", "left", "last"]


def test_with_autocommit_off_the_relay_and_the_inbox_commit(any_site):
    any_site.python("", migrate=True)
    default = any_site.settings["DATABASES"]["default"]
    any_site.set(DATABASES={"default": default | {"AUTOCOMMIT": False, "CONN_MAX_AGE": None}})
    any_site.python('EventStore.publish_group([Paid.of("a"), Paid.of("b")]); transaction.commit()')
    any_site.manage("eventstore", "relay", "--once")
    worker = any_site.start("worker", "--threads=1")
    any_site.project.wait_for(lambda: len(any_site.noted()) == 4)
    assert worker.stop() == 0
    left = any_site.python(
        """
        from eventstore.contrib.django.models import InboxRecord, OutboxRow
        print(names(), InboxRecord.objects.count(), OutboxRow.objects.count())
        """
    )
    # The rows are those that the handlers wrote.
    assert left.stdout == "['async a', 'async b', 'sync a', 'sync b'] 4 4\n"


def test_creating_tables_in_a_database_that_is_down(site, tmp_path):
    nowhere = {"NAME": "shop", "PASSWORD": "hunter2", "HOST": str(tmp_path), "PORT": 1}
    site.set(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **nowhere}})
    result = site.manage("eventstore", "relay", "--create-tables", check=False)
    assert result.returncode == 1
    assert 'The database "default" failed. OperationalError' in result.stderr
    assert "Traceback" not in result.stderr
    assert "hunter2" not in result.stderr
