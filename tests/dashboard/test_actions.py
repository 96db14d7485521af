"""In Chromium, an action does what the page showed, and once."""

import json
import re

import pytest
from playwright.sync_api import expect

APP = """
from eventstore import *


class Export(ApplicationWorker):
    retries = 0

    def perform(self, error):
        raise ValueError(error)


EventStore.configure([])
"""


class Site:
    def __init__(self, project, cli):
        project.write(APP)
        self._project, self._cli = project, cli
        dashboard = project.start("eventstore", "dashboard", "--port", "0").wait_for_output("is at")
        self.address = re.search(r"http://\S+", dashboard.output)[0]

    def status(self):
        return json.loads(self._cli("status", "--json").stdout)

    def fail(self, *errors):
        """Also runs what is ready, which dies again."""
        before = self.status()
        worker = self._project.start("eventstore", "worker", "--processes", "1")
        self._project.python(f"for error in {errors}: Export.perform_async(error)")
        self._project.wait_for(
            lambda: self.status()["dead"] == before["dead"] + before["ready"] + len(errors)
        )
        worker.kill()


@pytest.fixture
def site(project, cli):
    return Site(project, cli)


def click_twice(page, button, counted_as):
    """The second click comes once the page has changed, as a person's does. Animations stand still for it."""
    devtools = page.context.new_cdp_session(page)
    button.hover()
    devtools.send("Animation.enable")
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 0 if counted_as == 1 else 1})
    button.click()
    expect(page.get_by_role("status")).not_to_be_empty()
    if counted_as == 2:
        expect(page.locator("main")).to_have_css("pointer-events", "auto")
    page.mouse.down(click_count=counted_as)
    page.mouse.up(click_count=counted_as)
    expect(page.locator("body")).not_to_have_class(re.compile("acting"))


def test_retry_all_takes_the_typed_filter_and_only_the_jobs_that_it_counted(site, visit):
    site.fail(*["timeout"] * 30, *["refused"] * 4)
    page = visit(site.address, "/dead?error=refused")
    page.get_by_label("Text in the error").fill("timeout")
    page.get_by_text("Retry all…").click()
    expect(page.locator("main")).to_contain_text("Queue 30 dead jobs again?")

    site.fail("timeout", "timeout")
    page.clock.run_for(7_000)
    page.get_by_role("button", name="Retry them").click()
    expect(page.get_by_role("status")).to_have_text("Queued 30 jobs again.")
    assert (site.status()["ready"], site.status()["dead"]) == (30, 6)

    page.get_by_label("Text in the error").fill("")
    page.get_by_text("Retry all…").click()
    expect(page.locator("main")).to_contain_text("Queue 6 dead jobs again?")
    page.get_by_role("link", name="Cancel").click()
    page.get_by_label("Worker's class").fill("Mail")
    page.get_by_text("Retry all…").click()
    expect(page.locator("h1")).to_have_text("No dead job matches")
    expect(page.get_by_role("button", name="Retry them")).to_have_count(0)


@pytest.mark.thorough
def test_a_double_click_or_a_held_key_acts_once(site, visit):
    site.fail(*"abcdef")
    for counted_as, dead in ((2, 5), (1, 4)):
        page = visit(site.address, "/dead")
        click_twice(page, page.locator("tbody button").first, counted_as)
        assert site.status()["dead"] == dead

    for counted_as, switches in ((2, ["defer"]), (1, [])):
        page = visit(site.address, "/workers")
        click_twice(page, page.locator("tbody button"), counted_as)
        assert [gate["state"] for gate in site.status()["gates"]] == switches

    page = visit(site.address, "/workers")
    page.get_by_role("button", name="Defer").focus()
    page.keyboard.down("Enter")
    expect(page.get_by_role("status")).to_contain_text("Deferred")
    page.keyboard.down("Enter")
    expect(page.locator("body")).not_to_have_class(re.compile("acting"))
    assert [gate["state"] for gate in site.status()["gates"]] == ["defer"]

    # An action that leads to another page has that page's buttons under the pointer.
    page = visit(site.address, "/dead")
    page.locator("tbody td a").first.click()
    page.get_by_text("Delete…").click()
    click_twice(page, page.get_by_role("button", name="Delete it"), 1)
    expect(page.locator("main")).to_have_css("pointer-events", "none")
    assert site.status()["dead"] == 3


def test_a_page_that_is_out_of_date_does_not_act_on_a_later_death(site, cli, visit):
    site.fail("a")
    page = visit(site.address, "/dead")
    page.get_by_role("button", name="Live").click()
    cli("dead", "retry", "--all")
    site.fail()
    page.locator("tbody button").click()
    expect(page.get_by_role("status")).to_contain_text("Nothing was done")
    assert site.status()["dead"] == 1
