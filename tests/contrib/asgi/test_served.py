"""The page's examples under a real server, with the cloudevents SDK as the client and a real worker."""

import re
from datetime import UTC, datetime

import httpx
import pytest
from cloudevents.core.bindings.http import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent

from tests.support.doc_pages import ROOT, lay_out

TOKEN = {"Authorization": "Bearer second"}
DJANGO_SETTINGS = "SECRET_KEY, ALLOWED_HOSTS, ROOT_URLCONF, urlpatterns = 'test', ['*'], 'settings', []"
RECORDING = """
from kit import record
ShipOrderWorker.handle_event = lambda self, event: record(
    id=event.id, subject=event.subject, time=str(event.time), data=event.data, extensions=event.extensions
)
"""


@pytest.fixture
def serve(project):
    lay_out(ROOT / "docs/integrations/http.md", project)
    project.write((project.folder / "app.py").read_text() + RECORDING)
    project.write(DJANGO_SETTINGS, "settings.py")
    project.env |= {"EVENT_TOKENS": "first second", "DJANGO_SETTINGS_MODULE": "settings"}

    def start(application):
        server = project.start("uvicorn", application, "--port", 0).wait_for_output("CTRL+C")
        address = re.search(r"http://127\.0\.0\.1:\d+", server.output)[0]
        return httpx.Client(base_url=address, trust_env=False, timeout=60)

    return start


def sdk_event(id, **attributes):
    time = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)
    attributes |= {"type": "orders.paid", "source": "payments", "id": id, "time": time}
    return CloudEvent(attributes | {"datacontenttype": "application/json"}, {"order_id": 7, "note": "€"})


def test_every_mode_reaches_a_worker(serve, project):
    subject = '"50% off" für 😀'
    project.start("eventstore", "worker")
    with serve("ingress:endpoint") as client:
        for name, convert in (("binary", to_binary_event), ("structured", to_structured_event)):
            message = convert(sdk_event(name, subject=subject, region="eu west"))
            response = client.post("/", headers=message.headers | TOKEN, content=message.body)
            assert (response.status_code, response.json()) == (202, {"published": 1})

        bodies = [to_structured_event(sdk_event(id, subject=subject, region="eu west")).body for id in "ab"]
        headers = TOKEN | {"Content-Type": "application/cloudevents-batch+json"}
        response = client.post("/", headers=headers, content=b"[%b]" % b",".join(bodies))
        assert (response.status_code, response.json()) == (202, {"published": 2})

        chunks = (b" " * 100_000 for _ in range(11))
        assert client.post("/", headers=headers, content=chunks).status_code == 413

    records = project.wait_for_records(4)
    assert sorted(each["id"] for each in records) == ["a", "b", "binary", "structured"]
    for each in records:
        assert (each["subject"], each["time"]) == (subject, "2030-01-02 03:04:05+00:00")
        assert (each["data"], each["extensions"]) == ({"order_id": 7, "note": "€"}, {"region": "eu west"})


@pytest.mark.parametrize("application", ["web:api", "mysite.asgi:application"])
def test_it_is_served_beside_a_framework(serve, application):
    message = to_binary_event(sdk_event("1"))
    with serve(application) as client:
        for credentials, status in ((TOKEN, 202), ({}, 401)):
            response = client.post("/events", headers=message.headers | credentials, content=message.body)
            assert response.status_code == status
        assert client.get("/elsewhere").status_code == 404


def test_the_page_authenticates_a_customer(serve, project):
    project.python("""
        import hashlib, customers
        from starlette.testclient import TestClient

        customers.ORGANIZATION_BY_KEY_DIGEST[hashlib.sha256(b"key").hexdigest()] = 5
        client = TestClient(customers.endpoint)
        body = OrderPaidEvent(data={"order_id": 1}, organization=5).to_json()
        for key, status in (("key", 202), ("other", 401)):
            headers = {"X-Api-Key": key, "Content-Type": "application/cloudevents+json"}
            assert client.post("/", headers=headers, content=body).status_code == status
    """)
