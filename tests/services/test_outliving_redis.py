"""A link whose two sides have databases, when Redis loses its data."""

import signal

import pytest

from tests.services.code_bases import MAIL, ORDER_PLACED, PURCHASE, SHOP, TAKES_ORDERS


def give_a_database(side, *parts, **options):
    side.release(*parts, **options, database_url=f"sqlite:///{side.folder}/app.db")
    side.ask("relay", "--create-tables", "--once")


def commit(shop, numbers):
    shop.python(f"""
        from sqlalchemy import create_engine
        with create_engine(f"sqlite:///{{HERE}}/app.db").begin() as connection:
            for number in {numbers}:
                EventStore.publish(order(number), session=connection)
    """)


def test_a_service_that_is_down_through_a_loss_misses_nothing(shop, mail, redis_server):
    give_a_database(shop, ORDER_PLACED, SHOP)
    commit(shop, range(10))
    shop.ask("relay", "--once")
    redis_server.client.flushall()
    commit(shop, range(10, 15))  # Redis knows of no service just now.
    shop.ask("relay", "--once")
    shop.python("place(*range(15, 20))")
    assert not redis_server.client.exists("shop:heirs")
    mail.worker("--processes", "1")
    assert mail.numbers(20) == list(range(20))


@pytest.mark.parametrize("copied", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_the_jobs_that_a_subscriber_has_taken_come_back(shop, mail, redis_server, copied):
    give_a_database(mail, PURCHASE, MAIL, subscribes=[TAKES_ORDERS])
    shop.python("place(*range(20))")
    worker = mail.worker("--processes", "1", "--queues", "urgent")
    shop.wait_until_idle()
    worker.kill()
    if copied:
        mail.ask("relay", "--once")
    redis_server.client.flushall()
    mail.worker("--processes", "1")
    assert mail.numbers(20) == list(range(20))


def test_a_shared_redis_that_goes_back_does_not_deliver_a_backlog_again(shop, mail, redis_server):
    give_a_database(shop, ORDER_PLACED, SHOP)
    give_a_database(mail, PURCHASE, MAIL, subscribes=[TAKES_ORDERS])
    commit(shop, range(10))
    shop.ask("relay", "--once")
    snapshot = redis_server.snapshot()
    worker = mail.worker("--processes", "1")
    mail.numbers(10), mail.wait_until_idle()
    shop.ask("relay", "--once"), mail.ask("relay", "--once")

    worker.signal_all(signal.SIGSTOP)
    redis_server.client.client_kill_filter(_type="normal")
    redis_server.roll_back(snapshot)
    worker.signal_all(signal.SIGCONT)
    mail.wait_for(lambda: redis_server.client.exists("shop:services:turn:mail"), "it to see the old backlog")
    worker.signal_all(signal.SIGSTOP)  # However long the restore takes on this machine.
    shop.ask("relay", "--once")
    worker.signal_all(signal.SIGCONT)
    commit(shop, [10])
    mail.wait_for_records(1, number=10)
    assert mail.numbers(11) == list(range(11))


def test_a_large_transaction_reaches_each_of_many_services(shop, mail, redis_server):
    give_a_database(shop, ORDER_PLACED, SHOP)
    for number in range(10):
        mail.release(PURCHASE, MAIL, subscribes=[TAKES_ORDERS], service_name=f"mail{number}")
        mail.ask("services", "register")
    commit(shop, range(400))
    shop.ask("relay", "--once")
    redis_server.client.flushall()
    shop.ask("relay", "--once")
    assert [each["backlog"] for each in shop.services().values()] == [400] * 11
