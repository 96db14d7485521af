import importlib
import os
import shutil
import sys
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from eventstore.dashboard import create_app
from tests.dashboard.shop import SOURCE
from tests.support.internals import serving

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=30_000)


# Not for the session: Playwright keeps an event loop running, which would stop other tests' asyncio.run.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH. `make test` installs Debian's.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page. `visit.complaints` is what the browser has objected to."""
    context, requests, servers, complaints = browser.new_context(), [], [], []
    page = context.new_page()
    page.clock.install()
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))

    def open_page(address, path=""):
        servers.append(address)
        page.goto(address + path.lstrip("/"))
        return page

    open_page.complaints = complaints
    yield open_page
    context.close()
    assert complaints == []
    assert [url for url in requests if not url.startswith(tuple(servers))] == []


@pytest.fixture
def no_app(unconfigured, redis_server):
    os.environ["EVENTSTORE_URL"] = redis_server.url


@pytest.fixture
def shop(no_app, project):
    """The application's module, configured in this process. `project` runs its workers."""
    project.write(SOURCE)
    importlib.invalidate_caches()
    sys.path.insert(0, str(project.folder))
    return importlib.import_module("app")


@pytest.fixture
def serve():
    """Serves an ASGI app, or a dashboard with the given options, on loopback. Returns its address."""
    with ExitStack() as stack:

        def start(app=None, **options):
            return stack.enter_context(
                serving(app or create_app(**options), "127.0.0.1", 0, authenticated=False)
            )

        yield start


@pytest.fixture
def open_client(serve):
    with ExitStack() as stack:

        def start(app=None, **options):
            address = serve(app, **options)
            # It speaks no TLS, and loading the certificates is slow.
            client = httpx.Client(base_url=address, trust_env=False, verify=False, timeout=60)
            return stack.enter_context(client)

        yield start
