import pytest

from eventstore import (
    ApplicationWorker,
    BaseSubscriptions,
    CloudEvent,
    ConfigurationError,
    EventStore,
    Subscriber,
)
from tests.support.commands import run
from tests.support.internals import Edge, EventMap, MapEvent, MapWorker, event_map, flowchart

pytestmark = pytest.mark.usefixtures("unconfigured")


def event_class(name):
    body = {"event_category": "orders", "event_type": f"e{len(name)}", "data_schema": True}
    return type(name, (CloudEvent,), body)


def complaints_about(*names):
    _known = [event_class(name) for name in names]
    EventStore.configure([])
    return [line for line in run("catalog").stderr.splitlines() if "has no subscriber" not in line]


@pytest.mark.parametrize(
    "stem",
    [
        *("OrderPlaced", "AssignedReviewers", "InvoiceSent", "OrderPaid", "UserSignedUp", "UserLoggedin"),
        *("PasswordReset", "MoneyWithdrawn", "IndexRebuilt", "HTTPRequestMade", "S3UploadBegun"),
        *("ChangeUndone", "JobRun", "BestellungGeändert"),
    ],
)
def test_names_that_say_what_happened_pass(stem):
    assert complaints_about(f"{stem}Event", f"{stem}EventV2") == []


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("SendReceiptEvent", "has no verb in the past tense"),
        ("OrderCreationEvent", "has no verb in the past tense"),
        ("FeedUpdateEvent", "has no verb in the past tense"),
        ("OrderPlaced", 'does not end in "Event"'),
        ("Order", 'has no verb in the past tense and does not end in "Event"'),
    ],
)
def test_other_names_are_pointed_out(name, problem):
    [complaint] = complaints_about(name)
    assert complaint.startswith(f"{name} {problem}.")


def test_the_map_has_plain_workers_once_and_does_not_count_a_retired_subscriber(unconfigured):
    class OrderPaidEvent(CloudEvent):
        event_category, event_type, data_schema = "orders", "paid", True

    class OldWorker(Subscriber):
        worker_name, retired = "old", True

        def handle_event(self, event): ...

    class ExportWorker(ApplicationWorker):
        worker_name, previous_names, urgency, feature_category = "export", ["dump"], "high", "reports"

        def perform(self): ...

    class CRMSyncSubscriptions(BaseSubscriptions):
        def register(self):
            self.store.subscribe(OldWorker, to=OrderPaidEvent, delay=1.5)

    EventStore.configure([CRMSyncSubscriptions])
    assert event_map() == EventMap(
        [MapEvent("orders.paid", "OrderPaidEvent", "orders")],
        [
            MapWorker("export", "ExportWorker", None, "urgent", "high", "reports"),
            MapWorker("old", "OldWorker", "crm_sync", "default", "low", None),
        ],
        [Edge("orders.paid", "old", "crm_sync", False, 1.5)],
        ["OrderPaidEvent (orders.paid) has no subscriber that is not retired."],
    )


def map_of(*links):
    """Each link is an event's name and context, then its subscriber's."""
    return EventMap(
        list({event: MapEvent(event, event, home) for event, home, _, _ in links}.values()),
        [MapWorker(worker, worker, home, "default", "low", None) for _, _, worker, home in links],
        [Edge(event, worker, home, False, 0) for event, _, worker, home in links],
        [],
    )


def test_names_stay_text_in_mermaid():
    chart = flowchart(map_of(('"]<b>#1;', "end", "`_x_`\n%%", "a_b")))
    assert 'e0(["#34;#93;#60;b#62;#35;1#59;"])' in chart
    assert 'w0["#96;#95;x#95;#96;#10;#37;#37;"]' in chart
    assert 'subgraph c0["a_b"]' in chart
    assert 'subgraph c1["end"]' in chart


def test_one_context_is_mapped_with_its_neighbours():
    map_ = map_of(("In", "a", "Ours", "b"), ("In", "a", "Beside", "c"), ("Out", "b", "Theirs", "c"))
    chart = flowchart(map_, "b")
    assert [name for name in ("In", "Ours", "Beside", "Out", "Theirs") if name not in chart] == ["Beside"]
    with pytest.raises(ConfigurationError, match=r'no context "d"\. The application has: a, b, c'):
        flowchart(map_, "d")
