"""An application, and a way to call its endpoint with no server between."""

import asyncio
import json
from types import SimpleNamespace

from eventstore import BaseSubscriptions, CloudEvent, EventStore, Subscriber
from eventstore.contrib.asgi import CloudEventsEndpoint

STRUCTURED = {"content-type": "application/cloudevents+json"}
BATCH = {"content-type": "application/cloudevents-batch+json"}
BINARY = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "test", "ce-type": "orders.paid"}


def envelope(**members):
    attributes = {name.removeprefix("ce-"): value for name, value in BINARY.items()}
    return attributes | {"data": {"order_id": 1}} | members


class App:
    """`seen` holds the events that reached the subscriptions' condition."""

    def __init__(self, url, when=lambda event: True, **options):
        class OrderPaidEvent(CloudEvent):
            event_category, event_type, version, previous_types = "orders", "paid", 2, ["orders.settled"]
            data_schema = {"required": ["order_id"], "properties": {"order_id": {"type": "integer"}}}

            @classmethod
            def upcast(cls, data, version):
                return {"order_id": int(data["order"])}

        class OrderRefundedEvent(CloudEvent):
            event_category, event_type, data_schema = "orders", "refunded", True

        class ShipWorker(Subscriber):
            def handle_event(self, event): ...

        class MailWorker(Subscriber):
            urgency = "high"

            def handle_event(self, event): ...

        class Subscriptions(BaseSubscriptions):
            def register(self):
                self.store.subscribe(ShipWorker, to=[OrderPaidEvent, OrderRefundedEvent], when=watch)
                self.store.subscribe(MailWorker, to=OrderPaidEvent)

        def watch(event):
            self.seen.append(event)
            return when(event)

        self.seen, self.event = [], OrderPaidEvent
        EventStore.configure([Subscriptions], url=url, **options)

    def endpoint(self, **options):
        authentication = {} if "authenticate" in options else {"tokens": ["s3cret"]}
        return CloudEventsEndpoint(**{"events": [self.event]} | authentication | options)

    def post(self, body, headers=STRUCTURED, **options):
        return asyncio.run(call(self.endpoint(**options), body, headers))


async def call(endpoint, body, headers=STRUCTURED, method="POST"):
    """`body` is bytes, a JSON value, or an iterator of chunks, in which None is the caller leaving."""
    if isinstance(body, dict | list):
        body = json.dumps(body).encode()
    chunks, sent = iter([body]) if isinstance(body, bytes) else body, []

    async def receive():
        chunk = next(chunks, b"")
        if chunk is None:
            return {"type": "http.disconnect"}
        return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

    async def send(message):
        sent.append(message)

    pairs = ({"authorization": "Bearer s3cret"} | headers).items()
    raw = [(name.encode(), value.encode("latin-1")) for name, value in pairs if value is not None]
    await endpoint({"type": "http", "method": method, "headers": raw}, receive, send)
    if not sent:
        return None
    start, end = sent
    content = json.loads(end["body"]) | {"status": start["status"]}
    return SimpleNamespace(**content, headers=dict(start["headers"]), text=end["body"].decode())
