import os
from datetime import datetime

import pytest

from tests.support.commands import answer, run
from tests.support.internals import dead_page, dead_pages
from tests.support.servers import RedisServer
from tests.support.storage import link_to
from tests.support.stored import bury


def every_page(size, **filters):
    pages = [dead_page(size, **filters)]
    while pages[-1].next:
        pages.append(dead_page(size, before=pages[-1].next, **filters))
    return [[job.id for job in page.jobs] for page in pages]


def newest_first(worker="", error=""):
    filters = [*(("--worker", worker) if worker else ()), *(("--error", error) if error else ())]
    jobs = [(datetime.fromisoformat(job["died_at"]), job["id"]) for job in answer("dead", "list", *filters)]
    return [id for _, id in sorted(jobs, reverse=True)]


@pytest.fixture
def far(no_app):
    with RedisServer() as server:
        os.environ["EVENTSTORE_TEST_SHARD"] = server.url
        link = link_to(server)
        yield link
        link.close()


def test_pages_cover_two_shards_once_in_order(far, shop, link):
    for _ in range(3):
        bury(link, 13)
        bury(far, 7)
    pages = every_page(10)
    assert list(map(len, pages)) == [10] * 6
    assert [id for page in pages for id in page] == newest_first()


def test_a_place_holds_while_jobs_come_and_go(no_app, link):
    ids = bury(link, 30)[::-1]
    first = dead_page(10)
    run("dead", "delete", *ids[5:12], ids[-1], "--yes")
    bury(link, 5)
    assert [job.id for job in dead_page(10, before=first.next).jobs] == ids[12:22]


@pytest.mark.parametrize(
    ("worker", "error", "count"),
    [
        ("Export", "", 12),
        ("shop.Mail", "", 3),
        ("", "keyerror: GONE", 7),
        ("Export", "gone", 4),
        ("Exp", "", 0),
    ],
)
def test_a_filter_shows_just_what_retrying_it_would_take(no_app, link, worker, error, count):
    bury(link, 8)
    bury(link, 3, worker="shop.Mail", error=("KeyError", "gone"))
    bury(link, 4, error=("KeyError", "gone"))
    shown = [id for page in every_page(5, worker=worker, error=error) for id in page]
    assert shown == newest_first(worker, error)
    assert len(shown) == count


def test_a_search_stops_early_and_can_go_on(no_app, link, monkeypatch):
    monkeypatch.setattr(dead_pages, "MOST_SEARCHED", 500)
    [rare] = bury(link, error=("KeyError", "rare"))
    bury(link, 1_100)
    assert every_page(10, error="rare") == [[], [], [rare]]
