"""With the real SDK, whose transport writes to the project's ledger."""

import json
from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.support.kit import advance_clock, overview
from tests.telemetry.sentry_app import APP, INIT, crumbs, errors, raised, root_spans, sent

# In the environment, since Sentry sends the lines of code around each frame.
SECRETS = {"CARD": "4242-4242", "ARGUMENT": "not-for-sentry"}


def dead(link):
    return overview(link).dead


def test_a_worker_reports_each_death_once_in_a_scope_of_its_own_and_in_the_publishers_trace(project, link):
    project.env |= SECRETS
    project.write(INIT + APP + 'EventStore.configure([Subscriptions], database_url="sqlite:///shop.db")')
    project.python("""
        from eventstore.contrib.sqlalchemy import metadata
        metadata.create_all(engine)
        Export.perform_async("flaky")
        with request(), eventstore.context(organization=7, current_user=42):
            with sqlalchemy.orm.Session(engine) as session, session.begin():
                EventStore.publish(Placed(id="outbox", data={"then": "fail"}))
                EventStore.publish(Paid(id="paid", data={"card": os.environ["CARD"]}))
            EventStore.publish_group([Placed(id=id, data={"fail": id != "a", "mail": True}) for id in "abc"])
            Export.actor.send("fail", os.environ["ARGUMENT"])
            EventStore.publish(Paid(id="audited", data={"card": os.environ["CARD"], "audit": True}))
            sentry_sdk.capture_message("After the outbox")
    """)
    worker = project.worker("--threads", 1)
    project.wait_for(lambda: dead(link) == 9)
    project.wait_for_records(1, exported="flaky")
    assert worker.stop() == 0

    reports = [each for each in errors(project) if each["contexts"].get("job", {}).get("attempt") == 3]
    assert Counter(each["tags"].get("eventstore.worker") for each in errors(project)) == {
        "app.Pack": 2,
        "app.Mail": 2,
        "app.Export": 2,
        "app.Charge": 2 * 3,  # Its log line, what it captured itself, and its death.
        "app.Audit": 1,
        None: 1,
    }
    for each in reports:
        mechanism = each["exception"]["values"][-1]["mechanism"]
        assert (mechanism["type"], mechanism["handled"]) == ("eventstore", False)
        assert each["transaction"] == each["tags"]["eventstore.worker"]
    assert len(reports) == 6

    for each in errors(project, "app.Pack") + errors(project, "app.Mail"):
        own = each["contexts"]["job"]["event_id"]
        assert own in raised(each)[0][1] and each["user"] == {"id": own}
        assert {tag for tag in each["tags"] if "." not in tag} == {own, "region"}
        assert [crumb["message"] for crumb in crumbs(each) if crumb["type"] == "default"] == [own]
        assert each["tags"]["eventstore.organization"] == "7"
        assert each["tags"]["eventstore.event_type"] == "shop.placed"
        assert "event" in each["exception"]["values"][0]["stacktrace"]["frames"][-1]["vars"]

    spans = root_spans(project)
    [request] = [span for span in spans if span["name"] == "request"]
    polls = [span for span in project.records(sent="span") if "SELECT max(id)" in str(span)]
    assert polls == []
    packs = [span for span in spans if span["name"] == "app.Pack"]
    assert Counter(span["status"] == "ok" for span in packs) == {True: 2, False: 6}
    assert {(span["trace_id"], span["parent_span_id"]) for span in packs} == {
        (request["trace_id"], request["span_id"])
    }
    assert Counter(span["name"] for span in spans)["app.Export"] == 3 + 3 + 2
    chained = [span for span in spans if span.get("parent_span_id") in {pack["span_id"] for pack in packs}]
    assert [span["name"] for span in chained] == ["app.Export"] * 3
    traces = Counter(each["contexts"]["trace"]["trace_id"] == request["trace_id"] for each in errors(project))
    assert traces == {True: 13, False: 1}  # An actor's `send` passes none on.

    ledger = json.dumps(project.records())
    assert [secret for secret in SECRETS.values() if secret in ledger] == []
    death = errors(project, "app.Charge")[-1]
    assert raised(death) == [("ValueError", "[hidden]"), ("RuntimeError", "[hidden]")]
    assert death["exception"]["values"][1]["stacktrace"]["frames"][-1]["function"] == "handle_event"
    assert {"shop", "query"} <= {crumb["category"] for crumb in crumbs(death)}
    assert raised(errors(project, "app.Audit")[0]) == [("KeyError", "[hidden]")]
    [message] = [each for each in errors(project) if each.get("message") == "After the outbox"]
    assert any("INSERT INTO eventstore_outbox" in crumb["message"] for crumb in crumbs(message))


def test_the_dramatiq_command_reports_and_flushes_when_init_comes_after_configure(project, link):
    project.env |= SECRETS
    project.write(
        APP
        + """
def on_error(error, job):
    sentry_sdk.capture_exception(error)

broker = EventStore.configure([Subscriptions], on_error=on_error).broker
"""
        + INIT
    )
    project.python("""
        Export.perform_async("fail")
        EventStore.publish(Paid(data={"card": os.environ["CARD"]}))
    """)
    command = ("dramatiq", "app:broker", "--processes", 1, "--threads", 1)
    worker = project.start(*command, env={"SEND_ONLY_AT_FLUSH": "1"})
    project.wait_for(lambda: dead(link) == 2)
    assert errors(project) == []
    assert worker.stop() == 0

    # This `on_error` asks for each attempt. The last is still sent only once.
    assert [each["contexts"]["job"]["attempt"] for each in errors(project, "app.Export")] == [1, 2, 3]
    assert [each["contexts"]["job"]["attempt"] for each in errors(project, "app.Charge")] == [1, 1, 2, 2, 3]
    assert Counter(span["name"] for span in root_spans(project)) == {"app.Export": 3, "app.Charge": 3}
    assert SECRETS["CARD"] not in json.dumps(project.records())


TROUBLE = """
import contextlib, dramatiq

tenant = threading.local()

@contextlib.contextmanager
def as_tenant(name):
    tenant.name = name
    yield
    del tenant.name

class Failing(Quick, ApplicationWorker):
    retries = 11

    def perform(self, is_expected):
        raise RetryError if is_expected else OSError

class Busy(ApplicationWorker):
    idempotent, deduplicate = True, "until_executing"

    def perform(self, left):
        if left:
            Busy.perform_async(left - 1)
            raise OSError(left)
        record(finished="busy")

    def deduplication_key(self, left):
        return "one"

class First(Quick, ApplicationWorker):
    retries, time_limit = 5, 60

    def perform(self):
        if self.job.attempt <= 5:
            raise OSError
        record(finished="first")

class Hooked(Subscriber):
    def retries_exhausted(self, error):
        record(exhausted=self.job.worker_name, tenant=getattr(tenant, "name", None))
        log.error("Gave up on %s", self.event.data["card"])

class Stuck(Hooked):
    retries, time_limit = 0, 1

    def handle_event(self, event):
        leave_marks("stuck")
        threading.Event().wait()

class Refused(Hooked):
    def handle_event(self, event):
        pass

class Refusing(dramatiq.Middleware):
    def before_process_message(self, broker, message):
        if message.actor_name == "app.Refused":
            message.fail()

def on_error(error, job):
    if job.worker_name in ("app.Stuck", "app.Refused", "app.Audit"):
        sentry_sdk.capture_exception(error)

def capture_envelope(self, envelope, send=Ledger.capture_envelope):
    if (envelope.get_event() or {}).get("transaction") == "app.First":
        record(transport="down")
        raise ConnectionError
    send(self, envelope)

Ledger.capture_envelope = capture_envelope

class Auditing(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Audit, to=Paid, when=broken_condition)

carry = {"tenant": (lambda: getattr(tenant, "name", None), as_tenant)}
broker = EventStore.configure([Auditing], on_error=on_error, middleware=[Refusing()], carry=carry).broker
"""


def test_a_job_that_keeps_failing_is_reported_once_and_hooks_on_other_threads_have_its_scope(project, link):
    project.env |= SECRETS
    project.write(INIT + APP + TROUBLE)
    project.python("""
        paid = Paid(data={"card": os.environ["CARD"], "audit": True})
        First.perform_async()
        with as_tenant("acme"):
            Stuck.perform_async(paid)
            Refused.perform_async(paid)
        EventStore.publish(paid)
        Failing.bulk_perform_async([(False,), (True,)])
        with request():
            job_id = Busy.perform_async(11)
        with request():
            assert Busy.perform_async(11) == job_id
    """)
    # The jobs after the stuck one run on the thread that replaces it.
    worker = project.start("dramatiq", "app:broker", "--processes", 1, "--threads", 1)
    project.wait_for(lambda: dead(link) == 5 and project.records(finished="busy"))
    project.wait_for_records(1, finished="first")
    assert len(project.records(transport="down")) == 1
    project.wait_for_records(2, tenant="acme")
    project.wait_for(lambda: sum("logentry" in each for each in errors(project)) == 2)
    worker.kill()

    def reports(worker):
        return sorted(
            (raised(each)[-1][0], each["contexts"]["job"]["attempt"], each["tags"]["eventstore.state"])
            for each in errors(project, worker)
            if "exception" in each
        )

    assert reports("app.Failing") == [
        ("OSError", 5, "retrying"),
        ("OSError", 12, "dead"),
        ("RetryError", 12, "dead"),
    ]
    assert [raised(each) for each in errors(project, "app.Busy")] == [[("OSError", "7")]]
    assert all("user" not in each and "stuck" not in each["tags"] for each in errors(project, "app.Failing"))
    assert Counter(each["tags"].get("eventstore.worker") for each in errors(project)) == {
        "app.Failing": 3,
        "app.Busy": 1,
        "app.Stuck": 2,  # Its death, and its hook's log line.
        "app.Refused": 2,
        "app.Audit": 1,
    }
    assert {each["tags"]["region"] for each in errors(project)} == {"north"}
    assert SECRETS["CARD"] not in json.dumps(project.records())


CRON = """
import os, signal, time
from eventstore import *

class Nightly(CronjobWorker):
    cron, cron_timezone, time_limit, retries = "@daily", "Europe/Berlin", 3600, 1

    def retry_in(self, attempt, error):
        return 0

    def perform(self):
        if self.job.attempt == 1:
            raise ValueError

class RecalculateEveryCustomersLoyaltyPointsAndTiersWorker(CronjobWorker):
    cron = "30 23 * * *"

    async def perform(self):
        raise ValueError

class Crashing(CronjobWorker):
    cron, max_interruptions = "0 1 * * *", 1

    def perform(self):
        wait_until_open("crash")
        os.kill(os.getpid(), signal.SIGKILL)

from kit import wait_until_open
EventStore.configure([])
"""


@pytest.mark.thorough
def test_each_cron_tick_is_one_check_in_which_even_a_crash_closes(project, link):
    def set_clock(day):
        advance_clock(
            link, int(datetime(2031, 1, day, 12, tzinfo=UTC).timestamp() * 1000) - overview(link).now_ms
        )

    def statuses(slug):
        found = [each for each in sent(project, "check_in") if each["monitor_slug"].startswith(slug)]
        assert len({each["check_in_id"] for each in found}) <= 1
        return [each["status"] for each in found]

    project.write(INIT + CRON)
    set_clock(1)
    worker = project.worker("--threads", 3)
    project.wait_for(lambda: link.command("HEXISTS", link.key("cron"), "app.Nightly"))
    set_clock(2)
    project.wait_for(lambda: "ok" in statuses("app-nightly") and "error" in statuses("everycustomers"))
    # The crash must interrupt no other job.
    project.wait_for(lambda: dead(link) == 1 and link.command("HLEN", link.key("jobs")) == 2)
    project.open("crash")
    project.wait_for(lambda: "error" in statuses("app-crashing"))
    assert worker.stop() == 0

    assert statuses("app-nightly") == ["in_progress", "in_progress", "ok"]
    assert statuses("everycustomers") == ["in_progress", "error"]
    configs = {each["monitor_slug"]: each["monitor_config"] for each in sent(project, "check_in")}
    assert max(map(len, configs)) == 50
    assert configs["app-nightly"] == {
        "schedule": {"type": "crontab", "value": "0 0 * * *"},
        "timezone": "Europe/Berlin",
        "max_runtime": 61,
    }
    [crash] = errors(project, "app.Crashing")
    assert raised(crash)[0][0] == "Interrupted"
    assert len([each for each in errors(project) if "died with status" not in str(each.get("logentry"))]) == 2


def test_nothing_is_imported_or_carried_until_the_application_sends_to_sentry(project):
    project.write(APP.replace("sentry_sdk, sqlalchemy, sqlalchemy.orm", "sys").replace("engine = ", "# "))
    project.write(INIT, "tracked.py")
    project.python("""
        import redis

        def publish():
            EventStore.publish(Placed(data={}))
            jobs = redis.Redis.from_url(os.environ["EVENTSTORE_URL"]).hgetall("eventstore:jobs")
            return Placed.from_json(jobs[max(jobs)].partition(b"\\n")[2]).extensions

        EventStore.configure([Subscriptions])
        assert publish() == {} and not [name for name in sys.modules if "sentry_sdk" in name]
        import sentry_sdk
        assert publish() == {}
        sentry_sdk.init(default_integrations=False)
        assert publish() == {}

        import tracked
        parent = f"{1:032x}-{2:016x}-1"
        for baggage, is_kept in (("sentry-release=1", True), ("sentry-release=" + "x" * 5000, False)):
            sentry_sdk.continue_trace({"sentry-trace": parent, "baggage": baggage})
            carried = publish()["sentrytrace"]
            assert carried.startswith(parent[:32]) and (baggage in carried) == is_kept and len(carried) < 200
    """)


RARE = """
import dramatiq

class Totals(Projection):
    def reset(self):
        pass

    def retry_in(self, attempt, error):
        record(projection_attempt=attempt)
        return 0 if attempt < 3 else 600

    def handle_event(self, event):
        log.warning("Adding %s", event.data["card"])
        raise ValueError(event.data["card"])

class Stuck(ApplicationWorker):
    retries, time_limit = 0, 0.1

    def perform(self):
        leave_marks("stuck")
        threading.Event().wait()

@dramatiq.actor(max_retries=0)
def plain():
    raise LookupError

class Reading(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Totals, to=Paid)
        self.store.subscribe(Pack, to=Placed)

EventStore.configure([Reading], database_url="sqlite:///shop.db", history=True)
"""


@pytest.mark.thorough
def test_a_stopped_projection_a_stuck_job_a_replay_and_a_plain_actor(project, link):
    project.env |= SECRETS
    project.write(INIT + APP + RARE)
    project.python("""
        from eventstore.contrib.sqlalchemy import metadata
        metadata.create_all(engine)
        with request():
            EventStore.publish(Paid(data={"card": os.environ["CARD"]}))
            EventStore.publish(Placed(data={}))
            Stuck.perform_async()
            plain.send()
    """)
    worker = project.worker()
    project.wait_for(lambda: dead(link) == 2 and project.records(projection_attempt=3))
    project.cli("replay", "--to", "app.Pack", "--yes")
    project.wait_for(lambda: sum(span["name"] == "app.Pack" for span in root_spans(project)) == 2)
    worker.stop()

    [stopped], [stuck] = errors(project, "app.Totals"), errors(project, "app.Stuck")
    assert raised(stopped) == [("ValueError", "[hidden]")]
    assert SECRETS["CARD"] not in json.dumps(project.records())
    assert (raised(stuck)[-1][0], stuck["user"]) == ("TimeLimitExceeded", {"id": "stuck"})
    traces = [(span["name"], span["trace_id"]) for span in root_spans(project)]
    request = dict(traces)["request"]
    assert dict(traces)["app.Stuck"] == request
    assert sorted(trace == request for name, trace in traces if name == "app.Pack") == [False, True]
    assert [raised(each)[0][0] for each in errors(project) if "exception" in each].count("LookupError") == 1
