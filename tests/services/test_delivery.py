"""Events on their way from one code base to another, with real processes."""

from contextlib import ExitStack

import pytest

from tests.services.code_bases import MAIL, ORDER_PLACED, PURCHASE, SHOP, TAKES_ORDERS
from tests.support.doc_pages import ROOT, blocks
from tests.support.servers import RedisServer

ONE_PROCESS = ("--processes", "1")

RECEIPT_SENT = """
class ReceiptSentEvent(CloudEvent):
    event_category = "receipts"
    event_type = "sent"
    data_schema = {"type": "object"}
"""
ANSWERS = """
    public = True

class SendReceipt(Subscriber):
    def ordering_key(self, event):
        return "all"

    def handle_event(self, event):
        record(**event.data)
        EventStore.publish(ReceiptSentEvent(data={"number": event.data["number"]}))
"""
NOTES_RECEIPTS = """
class NoteReceipt(Subscriber):
    def handle_event(self, event):
        record(**event.data)
"""
REFUND = """
class OrderRefundedEvent(CloudEvent):
    event_category = "orders"
    event_type = "refunded"
    data_schema = {"type": "object"}
"""


@pytest.mark.parametrize("servers", [pytest.param(1, marks=pytest.mark.thorough), 2])
def test_two_services_exchange_events_through_a_restart_of_each(code_base, servers):
    with ExitStack() as stack:
        started = [
            stack.enter_context(RedisServer(appendonly="yes", appendfsync="always")) for _ in range(servers)
        ]
        shop = code_base("shop", started[0], mail=started[-1].url)
        mail = code_base("mail", started[-1], shop=started[0].url)
        takes_receipts = 'subscribe(NoteReceipt, to=ReceiptSentEvent, from_service="mail")'
        shop.release(ORDER_PLACED, SHOP, RECEIPT_SENT, NOTES_RECEIPTS, subscribes=[takes_receipts])
        mail.release(PURCHASE + RECEIPT_SENT + ANSWERS, subscribes=[TAKES_ORDERS])
        shop_worker, mail_worker = shop.worker(*ONE_PROCESS), mail.worker("--processes", "2")
        shop.python("place(*range(50))")
        shop.wait_for_records(50)

        mail_worker.stop()
        shop_worker.stop()
        shop.python("place(*range(50, 100))")
        assert shop.services()["mail"]["backlog"] == 50
        mail.worker("--processes", "2")
        mail.wait_for_records(100)

        started[0].kill()
        started[0].start()
        shop.worker(*ONE_PROCESS)
        shop.python("place(*range(100, 150))")
        shop.wait_for(lambda: len({row["number"] for row in shop.records()}) == 150)
        mail.wait_until_idle()
        shop.wait_until_idle()
    # With one server, its restart may cut off the job that was running.
    assert list(dict.fromkeys(mail.numbers(150))) == list(range(150))
    assert servers == 1 or len(mail.records()) == 150
    assert {key for row in mail.records() for key in row} == {"pid", "at", "number", "customer"}


def test_each_service_has_its_own_conditions_delays_groups_and_dead_set(shop, mail, code_base, redis_server):
    # The shop's own subscribers cut a group in two ways, so its bodies overlap.
    local = ["subscribe(NoteReceipt, to=OrderPlacedEvent, group_size=7)"]
    local += ["subscribe(Other, to=OrderPlacedEvent, group_size=3, when=lambda e: e.data.number % 2)"]
    shop.release(ORDER_PLACED, SHOP, NOTES_RECEIPTS, "class Other(NoteReceipt): ...", subscribes=local)
    books = code_base("books", redis_server, shop=redis_server.url)
    workers = """
        class Book(Subscriber):
            def handle_event(self, event):
                record(job=self.job.id, **event.data)

        class Later(Book): ...
        class Broken(Book): ...
    """
    origin = 'to=PurchaseMadeEvent, from_service="shop"'
    subscribes = [
        f"subscribe(Book, {origin}, group_size=50, when=lambda e: e.data['number'] < 100)",
        f"subscribe(Later, {origin}, delay=3600, when=lambda e: e.data['number'] == 7)",
        f"subscribe(Broken, {origin}, when=lambda e: 0 / e.data['number'])",
    ]
    books.release(PURCHASE, workers, subscribes=subscribes)
    books.worker(*ONE_PROCESS)
    mail.worker(*ONE_PROCESS)
    shop.python("EventStore.publish_group([order(n) for n in range(450)])")

    assert mail.numbers(450) == list(range(450))
    assert sorted(books.numbers(100)) == list(range(100))
    mail.wait_until_idle()
    assert len(mail.records()) == 450
    assert len({row["job"] for row in books.records()}) == 2
    counts = {each: each.answer("status") for each in (shop, books)}
    assert (counts[books]["scheduled"], counts[books]["dead"]) == (1, 1)
    assert (counts[shop]["running"], counts[shop]["dead"], counts[shop]["processes"]) == (0, 0, [])
    assert {queue["name"]: queue["ready"] for queue in counts[shop]["queues"]}["default"] == 65 + 75


def test_a_job_that_was_stored_and_not_acked_is_not_doubled(shop, mail, redis_server):
    shop.python("place(1); EventStore.publish_group([order(n, customer=str(n)) for n in (2, 3)])")
    client = redis_server.client
    unacked = {key: client.dump(key) for key in ("shop:jobs", "shop:queue:@mail")}
    mail.worker(*ONE_PROCESS)
    mail.wait_for_records(3)
    shop.wait_until_idle()
    mail.wait_until_idle()
    for key, value in unacked.items():
        client.restore(key, 0, value)
    shop.python("place(4)")
    shop.wait_until_idle()
    mail.wait_until_idle()
    assert sorted(mail.numbers(4)) == [1, 2, 3, 4]


def test_an_event_that_the_subscriber_cannot_read_is_held_there(shop, mail):
    only_odd = TAKES_ORDERS.replace(")", ", when=lambda e: e.data['number'] % 2)")
    mail.release(PURCHASE.replace('["number"]', '["number", "card"]'), MAIL, subscribes=[only_odd])
    worker = mail.worker(*ONE_PROCESS)
    shop.python("place(1, 2, 3)")
    worker.wait_for_output("is held", times=3)
    shop.wait_until_idle()
    assert "requires data.card, which is a hidden field" in "".join(mail.diagnosis())
    worker.stop()

    mail.release(PURCHASE, MAIL, subscribes=[only_odd])
    mail.worker(*ONE_PROCESS)
    mail.wait_until_idle()
    assert sorted(mail.numbers(2)) == [1, 3]


def test_in_a_rolling_deploy_old_code_leaves_a_new_type_to_the_new_code(shop, mail):
    shop.release(ORDER_PLACED, SHOP, REFUND + "    public = True")
    old = mail.worker(*ONE_PROCESS)
    takes_refunds = 'subscribe(SendReceipt, to=OrderRefundedEvent, from_service="shop")'
    mail.release(PURCHASE, REFUND, MAIL, subscribes=[TAKES_ORDERS, takes_refunds])
    mail.ask("services", "register")
    shop.python("place(1); EventStore.publish(OrderRefundedEvent(data={'number': 2})); place(3)")
    mail.wait_for_records(1)
    mail.wait_for(lambda: shop.services()["mail"]["backlog"] == 2)

    mail.worker(*ONE_PROCESS)
    assert sorted(mail.numbers(3)) == [1, 2, 3]
    assert old.process.poll() is None


def test_both_outboxes_and_a_publisher_with_shards(shop, mail, postgres, redis_server):
    with RedisServer() as other:
        shop.release(
            ORDER_PLACED,
            SHOP,
            NOTES_RECEIPTS,
            subscribes=["subscribe(NoteReceipt, to=OrderPlacedEvent)"],
            database_url=f"sqlite:///{shop.folder}/shop.db",
            shards={"other": other.url},
            routing_rules=[("*", "notes", "other")],
        )
        mail.release(PURCHASE, MAIL, subscribes=[TAKES_ORDERS], database_url=postgres.url)
        for each in (shop, mail):
            each.ask("relay", "--create-tables", "--once")
        shop.python(f"""
            from sqlalchemy import create_engine
            from sqlalchemy.orm import Session
            with Session(create_engine("sqlite:///{shop.folder}/shop.db")) as session:
                EventStore.publish(order(1), session=session)
                session.rollback()
                EventStore.publish(order(2), session=session)
                session.commit()
        """)
        shop.ask("relay", "--once")
        assert other.client.llen("shop:queue:notes") == 1
    mail.worker(*ONE_PROCESS)
    shop.wait_until_idle()
    mail.wait_until_idle()
    assert mail.numbers(1) == [2]
    mail.wait_for(lambda: redis_server.client.zcard("mail:relayed") == 1, "the relay to delete its row")


def test_the_two_applications_of_the_guide(code_base, redis_server):
    page = ROOT / "docs/guides/services.md"
    shop, mail = code_base("shop", redis_server), code_base("mail", redis_server)
    shop.write(blocks(page, "py")[0])
    mail.write(blocks(page, "python")[0])
    worker = mail.worker(*ONE_PROCESS, env={"SHOP_REDIS_URL": redis_server.url})
    shop.python("EventStore.publish(OrderPlacedEvent(data={'email': 'ada@example.com', 'total': 30}))")
    worker.wait_for_output("Receipt for ada@example.com")
    shop.ask("check")
    shop.write(blocks(page, "py")[0].replace('["email", "total"]', '["total"]'))
    assert shop.ask("check", exits=1).stdout in page.read_text()
