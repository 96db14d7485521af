"""The pages in Chromium. Every test also fails on a console error, a dialog or a request to elsewhere."""

import re

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from eventstore import EventStore
from eventstore.dashboard import create_app
from tests.dashboard.pages import PAGES
from tests.dashboard.shop import MARKUP
from tests.support.commands import answer
from tests.support.internals import serving
from tests.support.stored import bury, put
from tests.support.waiting import wait_for


def refresh_until(page, locator, words):
    def refreshed():
        page.clock.fast_forward(3_000)
        page.wait_for_timeout(50)
        return words in " ".join(" ".join(locator.all_inner_texts()).split())

    wait_for(refreshed, repr(words), context=page.content)


def expect_only_as_text(page):
    expect(page.locator("main")).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0


def test_from_an_id_to_the_traceback_and_a_retry_with_markup_everywhere(shop, project, link, serve, visit):
    address = serve(Starlette(routes=[Mount("/ops", create_app())]))
    project.worker("--processes", "1")
    data = {"note": MARKUP, "card": "4111-secret"}
    event = shop.OrderPlacedEvent(id=f"{MARKUP}/?#", subject=MARKUP, data=data)
    EventStore.publish(event)
    page = visit(address, "/ops/events")
    expect_only_as_text(page)

    page.get_by_label("Event id").fill(event.id)
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(r"/ops/event\?"))
    for words in ("dead ChargeCard", "done IssueInvoice", "skipped WrapGift"):
        refresh_until(page, page.locator("#timeline h3"), words)
    expect_only_as_text(page)
    expect(page.locator("pre")).to_contain_text('"card": "[hidden]"')
    assert "4111" not in page.content()

    page.locator("#lineage").get_by_role("link", name="InvoiceIssuedEvent").click()
    expect(page.locator("h1")).to_have_text("InvoiceIssuedEvent")
    page.locator("#lineage").get_by_role("link", name="OrderPlacedEvent").click()
    page.get_by_role("link", name="See the traceback").click()
    expect(page.locator("pre").first).to_contain_text("ValueError: [hidden]")
    expect_only_as_text(page)
    assert "4111" not in page.content()
    assert "4111" not in page.request.get(f"{address}ops/dead").text()

    project.open("bank")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("status")).to_have_text("Queued 1 job again.")
    assert project.wait_for_records(1)[0]["charged"] == event.id
    page.get_by_role("link", name="Map").click()
    refresh_until(page, page.get_by_role("link", name="ChargeCard"), "1 failed 1 handled")

    put(link, 2, worker=MARKUP)  # No process knows such a worker, so its jobs are held.
    page.get_by_role("link", name="Workers").click()
    refresh_until(page, page.get_by_role("region", name="Held jobs"), f"{MARKUP} 2")
    expect(page.get_by_role("region", name="Processes")).to_contain_text("alive")
    expect_only_as_text(page)


def test_a_refresh_keeps_focus_typing_and_scroll(no_app, link, serve, visit):
    bury(link, 20, error=(MARKUP, MARKUP), worker=MARKUP, queue=MARKUP)
    page = visit(serve(), "/dead")
    expect_only_as_text(page)
    page.get_by_label("Text in the error").fill("half typed")
    button = page.locator("tbody button").nth(12)
    button.focus()
    label, top = button.get_attribute("aria-label"), button.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    bury(link, 2, error=("Newer", ""))
    refresh_until(page, page.locator("#total-dead"), "22")

    assert page.locator("tbody tr").count() == 22
    focused = page.locator(":focus")
    assert focused.get_attribute("aria-label") == label
    assert focused.bounding_box()["y"] == pytest.approx(top, abs=1)
    assert page.get_by_label("Text in the error").input_value() == "half typed"


def test_defer_and_resume_by_keyboard_behind_a_password(shop, serve, visit):
    address = serve(password="correct-horse-battery")
    visit(address.replace("//", "//me:correct-horse-battery@"), "/workers")
    page = visit(address, "/workers")
    page.get_by_role("button", name="Defer app.ChargeCard").focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Resume app.ChargeCard")).to_be_focused()
    assert [(gate["worker"], gate["state"]) for gate in answer("status")["gates"]] == [
        ("app.ChargeCard", "defer")
    ]

    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Resumed.")
    assert (answer("status")["gates"], page.url) == ([], f"{address}workers")


def test_no_page_is_wider_than_a_phone(shop, link, serve, visit):
    long = "x" * 300
    [job] = bury(link, error=(long, long), worker=long)
    put(link, queue=long)
    EventStore.publish(shop.OrderPlacedEvent(id=long, subject=long, data={long: long}))
    address = serve()
    for path in (*PAGES, f"/dead/confirm?worker={long}", f"/dead/job?id={job}", f"/event?id={long}"):
        page = visit(address, path)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_it_can_be_paused_and_says_when_the_server_has_gone(no_app, visit):
    with serving(create_app(), "127.0.0.1", 0, authenticated=False) as address:
        page = visit(address, "/dead")
        page.get_by_role("button", name="Live").click()
        page.clock.run_for(7_000)
        assert not page.evaluate("latestRequest")
        page.reload()
        page.get_by_role("button", name="Paused").click()
    refresh_until(page, page.locator("#live"), "No answer")
    page.close()
    assert {"ERR_CONNECTION" in complaint for complaint in visit.complaints} == {True}
    visit.complaints.clear()
