"""The code of docs/guides/webhooks.md. test_docs.py runs the page's own test."""

import base64
import json
from collections import Counter

import pytest
from sqlalchemy import text
from standardwebhooks import Webhook, WebhookVerificationError

from tests.sql.rig import SQLITE, async_url
from tests.support.commands import answer
from tests.support.doc_pages import ROOT, lay_out

PAGE = ROOT / "docs/guides/webhooks.md"
PATHS = ["/slow", "/ok", "/failing", "/moved", "/gone", "/busy"]
EVENTS = 6
CARD = "4111-1111-1111"

ADD_ENDPOINTS = """
from eventstore.contrib.sqlalchemy import metadata

async def add(endpoints):
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
        await connection.run_sync(metadata.create_all)
    async with Session.begin() as session:
        session.add_all(endpoints)
    await engine.dispose()
    return endpoints
"""

PUBLISH = f"""
endpoints = [Endpoint(organization_id="7", url=os.environ["WEBHOOK_PROXY"] + path) for path in {PATHS}]
stranger = Endpoint(organization_id="8", url=os.environ["WEBHOOK_PROXY"] + "/stranger")
asyncio.run(add([*endpoints, stranger]))
print(json.dumps([each.secret for each in endpoints]))
for n in range({EVENTS}):
    event = InvoicePaid(data={{"invoice_id": n, "note": "Zoë", "card_number": "{CARD}"}}, organization=7)
    EventStore.publish(event)
    EventStore.publish(event)
"""


@pytest.mark.parametrize("database_url", [SQLITE, "postgresql"], indirect=True)
def test_each_endpoint_gets_what_its_answers_ask_for(
    project, cli, server, database, database_url, redis_server
):
    answers = {
        "/failing": (500, {"set-cookie": "session=1"}),
        "/moved": (307, {"location": f"{server.url}/elsewhere"}),
        "/gone": (410, {}),
        "/busy": (429, {"retry-after": "3600"}),
    }

    def customer(request):
        if request.path == "/slow":
            server.released.wait()
        return answers.get(request.path, (204, {}))

    def states():
        return Counter(job["state"] for job in answer("jobs", "list"))

    def ids(path):
        return Counter(request.headers["webhook-id"] for request in server.to(path))

    server.answer = customer
    lay_out(PAGE, project)
    with (project.folder / "app.py").open("a") as app:  # So that a busy machine retries nothing by itself.
        app.write("TIMEOUT = 600\nSendWebhook.retry_in = lambda *_: 600\n")
    project.env |= {"DATABASE_URL": async_url(database_url), "WEBHOOK_PROXY": server.url}
    secrets = dict(zip(PATHS, json.loads(project.python(ADD_ENDPOINTS + PUBLISH).stdout), strict=True))
    worker = project.worker("--processes", "2")

    def all_but_the_slow_have_answered():
        now, busy = states(), len(server.to("/busy"))
        expected = Counter(running=2, retrying=2 * EVENTS, scheduled=busy, waiting=2 * EVENTS - 2 - busy)
        return now == expected and len(server.to("/ok")) == EVENTS and len(server.to("/slow")) == 2

    project.wait_for(all_but_the_slow_have_answered)
    assert len(server.to("/busy")) <= 2 and len(server.to("/gone")) <= 2
    with database.connect() as connection:
        disabled = connection.scalars(text("SELECT url FROM webhook_endpoints WHERE NOT enabled")).all()
    assert disabled == [f"{server.url}/gone"]

    failing = answer("jobs", "list", "--failing")
    stored = json.dumps([answer("jobs", "show", job["id"], "--reveal") for job in failing])
    stored += repr(redis_server.client.hgetall("eventstore:jobs"))
    assert "answered 500" in stored and "answered 307" in stored and "invoice_id" in stored

    # Both are frozen first, or the second could fill the first one's slots with more jobs before it died.
    pids = {each["pid"] for each in answer("status")["processes"]}
    doomed = [process for process in worker.family() if process.pid in pids]
    for process in doomed:
        process.suspend()
    for process in doomed:
        process.kill()
    worker.wait_for_output("Returned")
    server.released.set()
    del answers["/failing"], answers["/moved"]
    cli("jobs", "run", *(job["id"] for job in failing))
    project.wait_for(lambda: states().total() == EVENTS, "only the busy endpoint's jobs")
    assert worker.stop() == 0

    assert {request.path for request in server.requests} == set(PATHS)
    assert len(server.to("/busy")) <= 2
    assert sorted(ids("/slow").values()) == [1] * (EVENTS - 2) + [2, 2]
    assert list(ids("/failing").values()) == list(ids("/moved").values()) == [2] * EVENTS
    for request in server.requests:
        payload = Webhook(secrets[request.path]).verify(request.body, request.headers)
        assert payload["type"] == "invoice.paid" and payload["data"].keys() == {"invoice_id", "note"}
        assert "." not in request.headers["webhook-id"] and "cookie" not in request.headers
    assert sorted(json.loads(each.body)["data"]["invoice_id"] for each in server.to("/ok")) == [
        *range(EVENTS)
    ]
    with pytest.raises(WebhookVerificationError):
        Webhook(secrets["/slow"]).verify(server.to("/ok")[0].body, server.to("/ok")[0].headers)
    for secret in (each.removeprefix("whsec_") for each in secrets.values()):
        for form in (secret, base64.b64decode(secret).hex(), repr(base64.b64decode(secret))[2:-1], CARD):
            assert form not in stored + worker.output


NO_ANSWER = """
import app
from eventstore.testing import IsolatedStore, fake_resources

async def customer(request):
    if request.url.path == "/refusing":
        raise httpx.ConnectError(f"No way to {request.url}")
    await asyncio.Event().wait()

app.TIMEOUT = 0.01
urls = ["https://customer.example/refusing?token=1", "https://customer.example/hanging"]
asyncio.run(add([Endpoint(organization_id="7", url=url) for url in urls]))
with IsolatedStore() as store, fake_resources(httpx.MockTransport(customer)):
    EventStore.publish(InvoicePaid(data={"invoice_id": 1}, organization=7))
    store.drain()
    print(json.dumps(sorted(job.error for job in store.jobs)))
"""


def test_an_endpoint_that_does_not_answer_is_retried(project):
    lay_out(PAGE, project)
    done = project.python(ADD_ENDPOINTS + NO_ANSWER, env={"DATABASE_URL": "sqlite+aiosqlite:///shop.db"})
    assert json.loads(done.stdout) == [
        "RetryError: Endpoint 1 failed: ConnectError.",
        "RetryError: Endpoint 2 failed: TimeoutError.",
    ]
