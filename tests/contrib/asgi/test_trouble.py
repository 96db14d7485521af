import asyncio
import base64
import random
import threading

import pytest

from eventstore import CloudEvent, ConfigurationError
from eventstore.contrib.asgi import CloudEventsEndpoint
from tests.contrib.asgi.kit import BATCH, App, call, envelope
from tests.support.servers import RedisServer

pytestmark = pytest.mark.usefixtures("unconfigured")


def test_an_unreachable_redis_is_a_503_that_names_no_server(redis_server, caplog):
    response = App(f"unix://:hunter2@{redis_server.folder}/gone.sock").post(envelope())
    assert (response.status, response.headers[b"retry-after"]) == (503, b"5")
    assert (response.published, response.outcome_unknown) == (0, False)
    assert response.detail == "The queue is unavailable. The event was not queued. Send it again."
    assert "gone.sock" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_batch_that_stops_says_how_far_it_got(redis_server):
    app = App(
        redis_server.url,
        when=lambda event: event.id == "needs-the-shard",
        shards={"distant": f"unix://{redis_server.folder}/gone.sock"},
        routing_rules=[("urgency=low", "slow", "distant")],
    )
    response = app.post([envelope(id=id) for id in ("a", "b", "needs-the-shard", "c")], BATCH)
    # The other subscriber, on the shard that is up, did get the third.
    assert (response.status, response.published, response.outcome_unknown) == (503, 2, True)
    assert "again from index 2" in response.detail
    assert "distant" not in response.text


def test_an_event_too_large_to_store_stops_the_whole_batch(redis_server):
    noise = base64.b64encode(random.Random(1).randbytes(5_200_000)).decode()
    batch = [envelope(), envelope(data={"order_id": 1, "noise": noise})]
    response = App(redis_server.url).post(batch, BATCH, max_bytes=10_000_000)
    assert (response.status, response.errors[0]["index"], redis_server.client.keys()) == (413, 1, [])


def test_the_loop_runs_while_a_condition_blocks_and_while_redis_is_stalled():
    asked, released = threading.Event(), threading.Event()

    def when(event):
        asked.set()
        return released.wait(30)

    async def scenario(app, server):
        request = asyncio.create_task(call(app.endpoint(), envelope()))
        await asyncio.to_thread(asked.wait, 30)
        assert not request.done()
        server.client.execute_command("CLIENT PAUSE", 60_000, "WRITE")
        released.set()
        while not server.client.info("clients")["blocked_clients"]:
            assert not request.done()
            await asyncio.sleep(0.005)
        server.client.execute_command("CLIENT UNPAUSE")
        return await request

    with RedisServer() as server:
        assert asyncio.run(scenario(App(server.url, when), server)).status == 202


def test_a_server_does_not_start_with_no_application():
    class OrderPaidEvent(CloudEvent):
        event_category, event_type, data_schema = "orders", "paid", True

    sent = []

    async def receive():
        return {"type": "lifespan.startup"}

    async def send(message):
        sent.append(message["type"])

    endpoint = CloudEventsEndpoint(events=[OrderPaidEvent], tokens=["a"])
    with pytest.raises(ConfigurationError, match="not configured"):
        asyncio.run(endpoint({"type": "lifespan"}, receive, send))
    assert sent == ["lifespan.startup.failed"]
