"""A small application to point the helpers at."""

from datetime import date

from pydantic import BaseModel, Field

from eventstore import ApplicationWorker, BaseSubscriptions, CloudEvent, EventStore, RetryError, Subscriber

handled = []


class ShopEvent(CloudEvent):
    event_category = "shop"
    data_schema = {"type": "object"}


class Placed(ShopEvent):
    event_type = "placed"


class PlacedByPhone(Placed):
    event_type = "placed_by_phone"


class Billed(ShopEvent):
    event_type = "billed"


class Address(BaseModel):
    city: str
    zip_code: str = Field(alias="zip")


class Shipment(BaseModel):
    order: int
    day: date
    to: Address


class Shipped(CloudEvent[Shipment]):
    event_category = "shop"
    event_type = "shipped"


class Bill(Subscriber):
    retries = 1

    def retry_in(self, attempt, error):
        return 30

    def handle_event(self, event):
        if fault := event.data.get("fault"):
            raise {"retry": RetryError, "bug": ValueError, "interrupt": KeyboardInterrupt}[fault]("no card")
        handled.append(("bill", event.data["order"]))
        EventStore.publish(Billed(data={"order": event.data["order"]}))


class Mail(Subscriber):
    urgency = "high"

    async def handle_event(self, event):
        handled.append(("mail", event.data["order"]))


class Survey(Subscriber):
    def handle_event(self, event):
        handled.append(("survey", event.data.order))


class Forgotten(Subscriber):
    def handle_event(self, event):
        handled.append(("forgotten", event))


class Export(ApplicationWorker):
    def perform(self, order, params=None):
        handled.append(("export", order))


class Subscriptions(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Bill, to=Placed, when=lambda event: event.data["order"] > 0)
        self.store.subscribe(Mail, to=Billed)
        self.store.subscribe(Survey, to=Shipped, delay=60)


def placed(order=1, **more):
    return Placed(data={"order": order, **more})


def shipped():
    return Shipped(data={"order": 1, "day": "2024-05-01", "to": {"city": "Oslo", "zip": "0150"}})
