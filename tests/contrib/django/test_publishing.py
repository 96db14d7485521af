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
    site.set(DATABASES={name: site.sqlite(name) for name in ("default", "other")})
    site.python(
        """
        import sqlite3
        from contextlib import closing, suppress
        from django import VERSION

        def another_writer(alias="default"):
            name = connections[alias].settings_dict["NAME"]
            return closing(sqlite3.connect(name, timeout=0, uri=True))

        def is_left_alone(alias="default"):
            with transaction.atomic(alias), another_writer(alias) as writer:
                with suppress(sqlite3.OperationalError):
                    writer.execute("BEGIN IMMEDIATE")
                return writer.in_transaction

        with transaction.atomic(), another_writer() as writer:
            assert names() == []
            with suppress(sqlite3.OperationalError):
                writer.execute("BEGIN IMMEDIATE")
            Entry.objects.create(name="a")
            EventStore.publish(Noted.of("a"))
        assert names() == ["a"]

        assert not is_left_alone()
        assert is_left_alone("other")
        chosen = [{"OPTIONS": {"transaction_mode": "DEFERRED"}}] if VERSION >= (5, 1) else []
        usual = connection.settings_dict
        for settings in *chosen, {"ATOMIC_REQUESTS": True}, {"NAME": "file:it?mode=memory&cache=shared"}:
            connection.close()
            connection.settings_dict = usual | settings
            assert is_left_alone(), settings
        """,
        migrate=True,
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
