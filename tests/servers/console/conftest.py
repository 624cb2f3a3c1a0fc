"""The console in Chromium, against a real `radiofix up`. Each test keeps to a site of its own."""

import io
import secrets
import select
import socket
import socketserver
import threading
from contextlib import suppress

import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from radiofix.db.connections import opened
from radiofix.settings import Settings
from radiofix.store.access.tokens import Role, create_token

PATIENCE_MS = 180_000  # jobs run at a low priority, so a busy machine starves them
PHONE = {"viewport": {"width": 360, "height": 720}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=PATIENCE_MS)


class Tab:
    """Playwright's page, with the few moves that every test makes."""

    def __init__(self, page):
        self.page = page

    def __getattr__(self, name):
        return getattr(self.page, name)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=isinstance(name, str))

    def press(self, name):
        self.button(name).click()

    def confirm(self, name):
        self.page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()

    def visit(self, name):
        self.page.get_by_role("navigation").get_by_role("link", name=name).click()

    def sees(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def pick(self, *spots):
        for x, y in spots:
            self.page.get_by_role("application").click(position={"x": x, "y": y})

    def sign_in(self, token):
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")
        expect(self.button("Sign out")).to_be_visible()

    def hold(self, pattern):
        """From now on such requests hang. Gives the list of them, each of which can be let through."""
        held = []
        self.page.route(pattern, lambda route: held.append(route))
        return held

    def until(self, condition):
        """Waits in Playwright's own loop, so that its handlers run meanwhile."""
        for _ in range(PATIENCE_MS // 50):
            if found := condition():
                return found
            self.page.wait_for_timeout(50)
        pytest.fail("it never happened")

    def skip(self, seconds):
        self.page.clock.fast_forward(1000 * seconds)

    def assert_fits(self):
        nodes = "[...document.querySelectorAll('html, main, aside')]"
        assert not any(self.page.evaluate(f"{nodes}.map(node => node.scrollWidth - node.clientWidth)")), self.page.url


class SiteApi:
    """What another admin, or a device, does meanwhile."""

    def __init__(self, platform, name):
        self.name, self.platform = name, platform
        headers = {"authorization": f"Bearer {platform.token}"}
        self.http = httpx.Client(base_url=f"{platform.urls['api']}/v1", headers=headers, timeout=PATIENCE_MS / 1000)

    def __call__(self, method, path="", json=None, **options):
        reply = self.http.request(method, f"sites/{self.name}/{path}".rstrip("/"), json=json, **options)
        assert reply.is_success, reply.text
        return reply.json()

    def add_plan(self, floor=0, metres_per_px=0.1):
        self("PUT", f"plans/{floor}/picture", content=self.picture(240, 140)["buffer"])
        if metres_per_px:
            self("PUT", f"plans/{floor}", {"metres_per_px": metres_per_px})

    def token(self, role):
        with opened(Settings(self.platform.path)) as database:
            return create_token(database, Role(role), self.name)

    @staticmethod
    def picture(width, height):
        Image.new("RGB", (width, height), "white").save(png := io.BytesIO(), "png")
        return {"name": "plan.png", "mimeType": "image/png", "buffer": png.getvalue()}


@pytest.fixture(scope="session")
def new_site(platform):
    made = []

    def make(name=None):
        made.append(site := SiteApi(platform, name or f"site-{secrets.token_hex(3)}"))
        if name is None:
            site.http.post("sites", json={"name": site.name}).raise_for_status()
        return site

    yield make
    for site in made:
        site.http.close()


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def network(platform):
    """A way to the API, at `url`. While `flowing` is cleared its connections stay open and carry nothing."""
    api = httpx.URL(platform.urls["api"])

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(ConnectionError), socket.create_connection((api.host, api.port)) as far:
                other_end = {self.request: far, far: self.request}
                while data := (ready := select.select(list(other_end), [], [])[0][0]).recv(1 << 16):
                    server.flowing.wait()
                    other_end[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads, server.flowing = True, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        server.flowing.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.fixture(scope="module")  # Playwright's event loop must not outlast the file: other tests start their own
def browser(program):
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP *.test 127.0.0.1"])


@pytest.fixture
def new_tab(browser):
    """A test fails on a script error, an alert, a refusal by the policy or a call to another host."""
    faults, contexts = [], []

    def open_tab(url, beside=None, phone=False, clock_s=None, **options):
        if beside is None:
            contexts.append(browser.new_context(**(PHONE if phone else {}), **options))
            contexts[-1].set_default_timeout(PATIENCE_MS)
            contexts[-1].clock.install(time=clock_s)
        page = (beside.context if beside else contexts[-1]).new_page()
        own = (url.partition("/#")[0], "blob:", "data:")
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda box: (box.type == "beforeunload" or faults.append(box.message), box.accept()))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda call: call.url.startswith(own) or faults.append(call.url))
        page.goto(url)
        return Tab(page)

    yield open_tab
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def console(new_tab, platform):
    """console(site, "live") is that page, signed in as an admin unless it is given another token."""

    def open_page(site, page, token=None, through=None, **options):
        tab = new_tab(f"{through or platform.urls['api']}/#/{site.name}/{page}", **options)
        tab.sign_in(token or platform.token)
        return tab

    return open_page
