from tests.telemetry.apps import APP, lines

TRACED = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter

class Ledger(SpanExporter):
    def export(self, spans):
        for span in spans:
            record(**json.loads(span.to_json()))

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(Ledger()))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("shop")
"""
FOREIGN_TRACE, FOREIGN_SPAN = "1" * 32, "2" * 16


def test_one_trace_joins_publishers_and_handlers_across_processes(project):
    project.env["OPTIONS"] = '{"database_url": "sqlite:///shop.db"}'
    project.write(APP + TRACED)
    project.python(f"""
        import sqlalchemy, sqlalchemy.orm
        from eventstore.contrib.sqlalchemy import metadata
        engine = sqlalchemy.create_engine("sqlite:///shop.db")
        metadata.create_all(engine)
        own = {{"traceparent": "00-{FOREIGN_TRACE}-{FOREIGN_SPAN}-01"}}
        with tracer.start_as_current_span("request"):
            with sqlalchemy.orm.Session(engine) as session, session.begin():
                EventStore.publish(Paid(id="outbox", data={{"do": "ship"}}), session=session)
            asyncio.run(EventStore.apublish_group([
                Paid(id="failing", data={{"do": "fail", "card": "4242-4242"}}),
                Paid(id="foreign", data={{}}, extensions=own),
                Paid(id="grouped", data={{}}),
            ]))
            Export.perform_async("ship")
            try:
                Export.perform_async(object())
            except InvalidArguments:
                pass
        EventStore.publish(Paid(id="garbled", data={{}}, extensions={{"traceparent": 7}}))
    """)
    worker = project.worker("--threads", 1)
    project.wait_for_records(9, kind="SpanKind.CONSUMER")
    assert worker.stop() == 0
    spans = project.records()
    by_id = {span["context"]["span_id"]: span for span in spans}

    def ancestry(span):
        return [span["name"], *(ancestry(by_id[span["parent_id"]]) if span["parent_id"] else [])]

    def handling(event_id):
        found = [span for span in spans if span["attributes"].get("cloudevents.event_id") == event_id]
        return [span for span in found if span["kind"] == "SpanKind.CONSUMER"]

    shipping = ["process shop.shipped", "send shop.shipped"]
    assert sorted(map(ancestry, project.records(name="process shop.shipped"))) == [
        [*shipping, "process app.Export", "send app.Export", "request"],
        [*shipping, "process shop.paid", "send shop.paid", "request"],
    ]
    [grouped] = handling("grouped")
    sender = by_id[grouped["parent_id"]]
    assert sender["kind"] == "SpanKind.PRODUCER" and sender["pid"] != grouped["pid"]
    assert sender["attributes"]["messaging.batch.message_count"] == 3
    assert [link["context"]["span_id"] for link in grouped["links"]] == [grouped["parent_id"]]
    assert {
        "messaging.system": "eventstore",
        "messaging.operation.type": "process",
        "messaging.destination.name": "shop.paid",
        "messaging.consumer.group.name": "app.Bill",
        "messaging.message.id": "grouped",
    }.items() <= grouped["attributes"].items()
    [logged] = lines(worker.output, event_id="grouped", job_status="done")
    assert [f"0x{logged[name]}" for name in ("trace_id", "span_id")] == [
        grouped["context"][name] for name in ("trace_id", "span_id")
    ]

    attempts = handling("failing")
    assert [span["attributes"]["eventstore.job.attempt"] for span in attempts] == [1, 2]
    for span in attempts:
        assert span["parent_id"] == grouped["parent_id"]
        assert (span["status"]["status_code"], span["attributes"]["error.type"]) == ("ERROR", "ValueError")
        assert span["events"][0]["attributes"]["exception.message"].endswith("[hidden]")
    assert "4242-4242" not in str(spans)

    assert handling("foreign")[0]["parent_id"] == f"0x{FOREIGN_SPAN}"
    assert handling("garbled")[0]["parent_id"] is None
    assert [span["attributes"].get("error.type") for span in project.records(name="send app.Export")] == [
        None,
        "eventstore.errors.InvalidArguments",
    ]


def test_events_carry_the_context_only_once_a_provider_is_set(project):
    project.write(APP)
    project.write("from app import *\n" + TRACED, "traced.py")
    project.python("""
        import sys
        from opentelemetry import trace
        import redis

        def stored():
            jobs = redis.Redis.from_url(os.environ["EVENTSTORE_URL"]).hgetall("eventstore:jobs")
            return Paid.from_json(jobs[max(jobs)].partition(b"\\n")[2]).extensions

        EventStore.publish(Paid(data={}))
        assert stored() == {} and not [name for name in sys.modules if name.endswith("telemetry.spans")]

        import traced
        state = trace.TraceState([("vendor", "x")])
        caller = trace.SpanContext(1, 2, True, trace.TraceFlags(1), state)
        own = {"traceparent": f"00-{3:032x}-{4:016x}-01"}
        with trace.use_span(trace.NonRecordingSpan(caller)):
            for send in (EventStore.publish, Bill.perform_async):
                send(event := Paid(data={}))
                assert stored()["traceparent"].startswith(f"00-{1:032x}-")
                assert stored()["tracestate"] == "vendor=x" and event.extensions == {}
                send(Paid(data={}, extensions=own))
                assert stored() == own
    """)
