from eventstore import CloudEvent


class ShopEvent(CloudEvent):
    event_category = "shop"
    data_schema = {"type": "object"}

    @classmethod
    def of(cls, name):
        return cls(data={"name": name})


class Noted(ShopEvent):
    event_type = "noted"


class Paid(ShopEvent):
    event_type = "paid"
