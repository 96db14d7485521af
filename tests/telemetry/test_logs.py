import io
import json
import logging
import os
import pty
import re
import select
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from eventstore.contrib.logs import JsonFormatter
from tests.support.internals import LineHandler, TextFormatter
from tests.support.projects import BIN
from tests.support.waiting import wait_for
from tests.telemetry.apps import APP, lines

CARD = "4242-4242"


def test_each_outcome_is_a_json_line_with_its_fields_and_no_payload(project):
    project.write(APP)
    project.python(f"""
        with context(correlation_id="request-1"):
            EventStore.publish_group([
                Paid(id="a", data={{"do": "talk", "note": "private"}}),
                Paid(id="b", data={{"do": "fail", "card": "{CARD}"}}),
            ])
            Export.perform_async("private")
        EventStore.publish(Shipped(id="c", data={{}}))
    """)
    project.cli("defer", "Export")
    worker = project.worker("--threads", 1)
    for text in ('"dead":true', "is done: Shipped c", '"job_status":"deferred"'):
        worker.wait_for_output(text)
    assert worker.stop() == 0
    output = worker.output

    story = [row for row in lines(output) if row.get("worker") == "app.Bill" or row["logger"] == "shop"]
    assert [(row.get("job_status"), row.get("event_id"), row.get("attempt")) for row in story] == [
        ("start", "a", 1),
        (None, None, None),
        ("done", "a", 1),
        ("start", "b", 1),
        ("fail", "b", 1),
        ("start", "b", 2),
        ("fail", "b", 2),
    ]
    _, own, done, _, retried, _, dead = story
    assert (own["message"], own["order"]) == ("between", 7)
    assert {
        "level": "INFO",
        "event_type": "shop.paid",
        "correlation_id": "request-1",
        "queue": "urgent",
        "feature_category": "billing",
        "urgency": "high",
        "target_queue_seconds": 10,
        "target_duration_seconds": 10,
    }.items() <= done.items()
    assert done["queue_seconds"] > 0 and 0.02 <= done["cpu_seconds"] < 0.2
    assert done["duration_seconds"] >= 0.02
    assert datetime.fromisoformat(done["time"]) <= datetime.now(UTC)
    assert (retried["dead"], retried["retry_in_seconds"], retried["level"]) == (False, 0, "ERROR")
    assert dead["error_message"] == "[hidden]"
    assert "in handle_event" in dead["traceback"]

    [mailed] = lines(output, event_id="c", job_status="done")
    assert 0.02 <= mailed["cpu_seconds"] <= mailed["duration_seconds"] - 0.04
    [deferred] = lines(output, job_status="deferred")
    assert (deferred["worker"], deferred["job_deferred_by"]) == ("app.Export", "switch")
    assert not re.search(f"private|{CARD}|\x1b", output)


def test_a_terminal_gets_text_and_payloads_come_masked_when_asked_for(project):
    project.write(APP)
    project.python(f"""
        EventStore.publish(Paid(id="a", data={{"do": "fail", "card": "{CARD}", "note": "\\x9b2J"}}))
        Export.perform_async("report")
    """)
    ours, theirs = pty.openpty()
    worker = subprocess.Popen(
        [BIN / "eventstore", "worker", "--log-payloads"], cwd=project.folder, env=project.env, stderr=theirs
    )
    seen = bytearray()

    def has_all():
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 1 << 16))
        return b"is done" in seen and seen.count(b"ValueError: [hidden]") == 2

    try:
        wait_for(has_all, context=seen.decode)
    finally:
        worker.terminate()
        worker.wait()
        os.close(ours)
        os.close(theirs)
    text = seen.decode()
    assert re.search(r"\] INFO app.Export job \w+ is done  job_status=done queued=\S+ ran=\S+ cpu=\S+", text)
    assert 'payload={"args":["report"],"kwargs":{}}' in text
    assert r'payload={"do":"fail","card":"[hidden]","note":"\x9b2J"}' in text
    assert not re.search(f"{CARD}|\x1b|\x9b", text)


def test_an_applications_own_handler_gets_the_same_fields_and_the_error(project):
    project.write(
        APP
        + """
from eventstore.contrib.logs import JsonFormatter

class Keeper(logging.Handler):
    def emit(self, entry):
        record(line=json.loads(self.format(entry)), error=entry.exc_info and repr(entry.exc_info[1]))

keeper = Keeper()
keeper.setFormatter(JsonFormatter())
logging.getLogger("eventstore.job").addHandler(keeper)
"""
    )
    project.python(f"""
        Export.bulk_perform_async([("report",), ("fail",)])
        EventStore.publish(Paid(data={{"do": "fail", "card": "{CARD}"}}))
    """)
    worker = project.worker()
    kept = project.wait_for_records(8)
    assert worker.stop() == 0
    assert sorted(str(row["line"]) for row in kept) == sorted(
        map(str, lines(worker.output, logger="eventstore.job"))
    )
    errors = sorted(row["error"] for row in kept if row["error"])
    assert errors == ["KeyError('fail')", "ValueError('[hidden]')", "ValueError('[hidden]')"]
    assert CARD not in str(kept)


def test_processes_that_share_a_pipe_write_whole_lines_and_all_of_them(project):
    project.write(APP)
    project.python("Export.bulk_perform_async([('x',)] * 3000)")
    command = [BIN / "eventstore", "worker", "--processes", "2"]
    rows, done = [], 0
    with subprocess.Popen(command, cwd=project.folder, env=project.env, stderr=subprocess.PIPE) as worker:
        try:
            for line in worker.stderr:
                rows.append(json.loads(line))
                done += rows[-1].get("job_status") == "done"
                if done == 3000:
                    break
        finally:
            worker.terminate()
            worker.stderr.read()
    assert len({row["job_id"] for row in rows if row.get("job_status") == "start"}) == 3000


def test_the_level_silences_successes_and_the_format_overrides_the_applications(project):
    project.write(APP + "logging.basicConfig(format='own %(message)s')")
    project.python("Export.bulk_perform_async([('x',), ('fail',)])")
    flags = ("--threads", 1, "--log-level", "warning", "--log-format", "json")
    worker = project.start("eventstore", "worker", *flags).wait_for_output("is dead")
    assert worker.stop() == 0
    assert not lines(worker.output, level="INFO")
    [row] = lines(worker.output, logger="eventstore.job")
    assert (row["job_status"], row["error_type"], row["urgency"]) == ("fail", "KeyError", "low")


@pytest.mark.parametrize(
    "obstacle",
    [
        lambda patch, job, handler: patch.setattr(job, "filters", [lambda record: True]),
        lambda patch, job, handler: patch.setattr(job, "propagate", False),
        lambda patch, job, handler: patch.setattr(job.parent, "handlers", [logging.NullHandler()]),
        lambda patch, job, handler: patch.setattr(job.root, "handlers", [handler, logging.NullHandler()]),
        lambda patch, job, handler: patch.setattr(logging, "_logRecordFactory", lambda *a, **k: None),
        lambda patch, job, handler: handler.addFilter(lambda record: True),
        lambda patch, job, handler: handler.setFormatter(logging.Formatter()),
        lambda patch, job, handler: handler.setLevel(logging.ERROR),
    ],
)
def test_no_line_goes_round_what_the_application_has_set_up(obstacle):
    handler = LineHandler(io.StringIO(), TextFormatter())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.root, "handlers", [handler])
        assert handler.is_the_only_reader()
        obstacle(patch, logging.getLogger("eventstore.job"), handler)
        assert not handler.is_the_only_reader()


def test_the_json_formatter_takes_any_extra():
    loop = []
    loop.append(loop)
    extras = {"text": "é\x9b\ud800", "loop": loop, "thing": sys, "nan": float("nan"), "level": "forged"}
    line = JsonFormatter().format(logging.makeLogRecord({"msg": "a\nb", "levelname": "INFO", **extras}))
    assert line.isascii() and line.isprintable()
    expected = {"message": "a\nb", "text": extras["text"], "loop": "<list>", "thing": str(sys), "nan": None}
    assert (expected | {"level": "INFO"}).items() <= json.loads(line).items()
