"""The pages in Chromium. Every test also fails on a console error, a dialog or a request to elsewhere."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount

from eventstore import Batch, EventStore, context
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

    page.get_by_label("or a subject").fill(event.subject)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Subject", exact=True)).to_have_value(event.subject)
    page.get_by_label("or a subject").fill(event.id)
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


@pytest.mark.thorough
def test_no_page_is_wider_than_a_phone(shop, link, serve, visit):
    long = "x" * 300
    [job] = bury(link, error=(long, long), worker=long)
    put(link, queue=long)
    EventStore.publish(shop.OrderPlacedEvent(id=long, subject=long, data={long: long}))
    with context(organization=long[:100]), Batch(on_complete=shop.Export.job_for()) as batch:
        later = shop.Export.perform_in(60, long)
    EventStore.schedule(long[:100], shop.Export.job_for(), cron="0 0 1 1 *")
    address = serve()
    of_one = f"/dead/job?id={job}", f"/job?id={later}", f"/batch?id={batch.id}", f"/event?id={long}"
    for path in (*PAGES, f"/dead/confirm?worker={long}", *of_one):
        page = visit(address, path)
        page.set_viewport_size({"width": 320, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, path
        for question in page.locator(".confirm").all():
            question.locator("summary").press("Enter")
            box = question.locator("form").bounding_box()
            assert 0 <= box["x"] <= 320 - box["width"]

    tabs = page.get_by_role("navigation", name="Pages")
    tabs.evaluate("nav => { for (let n = 0; n < 9; n++) nav.append(nav.children[2].cloneNode(true)) }")
    for width in (320, 720):
        page.set_viewport_size({"width": width, "height": 700})
        boxes = [tab.bounding_box() for tab in tabs.get_by_role("link").all()]
        assert max(box["x"] + box["width"] for box in boxes) <= width
        assert len({round(box["height"]) for box in boxes}) == 1


def test_an_error_that_is_copied_from_a_page_finds_its_job(no_app, link, serve, visit):
    errors = [("KeyError", "Two  lines\r\n\tand \x1b[0m"), ("Long" * 30, "Straße  " * 40), ("Bare", "")]
    ids = [bury(link, error=error, worker="shop.Export")[0] for error in errors]
    address = serve()
    page = visit(address, "/dead")

    def copy(locator):
        locator.select_text()
        return page.evaluate("getSelection().toString()")

    copied = [(id, copy(page.locator("tr", has_text=id).locator("td a"))) for id in ids]
    assert copied[1][1].count("…") == 2
    page.locator("tr", has_text=ids[0]).locator("td a").click()
    copied.append((ids[0], copy(page.locator(".error"))))
    for id, text in copied:
        found = page.request.get(f"{address}dead", params={"error": text, "worker": "EXPORT"}).text()
        assert [each for each in ids if each in found] == [id], text
        assert [job["id"] for job in answer("dead", "list", "--error", text)] == [id]


@pytest.mark.thorough
def test_every_action_comes_back_to_the_same_filters_and_place(no_app, link, serve, visit):
    bury(link, 50, error=("KeyError", "a&b"))
    bury(link, 2)
    page = visit(serve(), "/dead?worker=export&error=a%26b")
    page.get_by_role("link", name="Older").click()
    page.wait_for_url(re.compile("before="))
    place = parse_qs(urlsplit(page.url).query)

    def expect_the_place(notice, rows):
        expect(page.get_by_role("status")).to_have_text(notice)
        expect(page.locator("tbody tr")).to_have_count(rows)
        page.wait_for_url(lambda url: (urlsplit(url).path, parse_qs(urlsplit(url).query)) == ("/dead", place))

    def press(name):  # By keyboard, which need not wait for the page to settle.
        page.get_by_text(name, exact=True).first.press("Enter")

    press("Retry")
    expect_the_place("Queued 1 job again.", 24)
    for steps, notice, rows in (
        (["Retry"], "Queued 1 job again.", 23),
        (["Delete…", "Delete it"], "Deleted 1 job.", 22),
    ):
        page.locator("tbody td a").nth(14).focus()
        top = page.evaluate("scrollY")
        page.keyboard.press("Enter")
        page.wait_for_url(re.compile("/dead/job"))
        for step in steps:
            press(step)
        expect_the_place(notice, rows)
        assert page.evaluate("scrollY") == top > 0
    for step, notice, rows in (("Cancel", "", 22), ("Retry them", "Queued 47 jobs again.", 0)):
        press("Retry all…")
        page.wait_for_url(re.compile("/dead/confirm"))
        press(step)
        expect_the_place(notice, rows)


@pytest.mark.thorough
def test_an_expired_login_is_told_from_an_outage(no_app, link, serve, visit):
    bury(link)
    login, verdict = HTMLResponse("<h1>Who are you?</h1>"), True
    elsewhere = serve(Starlette(routes=[Mount("/", login)]))
    dashboard = create_app(authenticate=lambda request: verdict)
    address = serve(Starlette(routes=[Mount("/login", login), Mount("/", dashboard)]))
    visit(elsewhere)  # The fixture allows requests only to where the test has been.
    page = visit(address, "/dead?worker=Export")
    state, banner = page.locator("#live"), page.get_by_role("alert")

    verdict = Response(status_code=502)
    refresh_until(page, state, "No answer")
    expect(banner).to_be_hidden()

    away = RedirectResponse(elsewhere, 302)
    for refusal in (False, Response(status_code=401), RedirectResponse("/login/"), login, away):
        for found_by in ("a refresh", "an action"):
            verdict = True
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
            refresh_until(page, state, "Live")
            expect(banner).to_be_hidden()
            if found_by == "an action":
                state.click()  # Paused, so that no refresh comes first.
                verdict = refusal
                page.locator("tbody button").press("Enter")
                expect(page.get_by_role("status")).to_have_text("Log in, and then try that again.")
                expect(banner).to_be_visible()
                expect(page.locator("body")).not_to_have_class(re.compile("acting"))
                page.evaluate("main.getAnimations().forEach((animation) => animation.finish())")
                state.click()
            verdict = refusal
            refresh_until(page, state, "Logged out")
            expect(banner).to_contain_text("Your login has expired.")
    assert answer("status")["dead"] == 1

    requests = page.evaluate("latestRequest")
    page.clock.run_for(7_000)
    assert page.evaluate("latestRequest") == requests

    verdict = RedirectResponse("/login/")
    page.get_by_role("button", name="Log in again").click()
    expect(page.locator("h1")).to_have_text("Who are you?")
    expected = re.compile("status of (401|403|404|502)|Content Security Policy")
    visit.complaints[:] = [each for each in visit.complaints if not expected.search(each)]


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
