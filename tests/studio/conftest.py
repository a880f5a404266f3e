import io
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect

from hairstyle.imaging.io import encode_image
from hairstyle.studio.app import create_app

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def start_server(stylist):
    """A context manager that runs a server on loopback, and yields its URL and its ServiceState."""

    @contextmanager
    def run_server(**settings):
        app = create_app(stylist, warm_up=False, **settings)
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}", app.state.service
            finally:
                server.should_exit = True
                thread.join()

    return run_server


@pytest.fixture(scope="session")
def small_face(face_path):
    return encode_image(Image.open(face_path).resize((256, 256)), "PNG")


class PageDriver:
    """The actions that the browser tests share."""

    def __init__(self, page):
        self.page, self.results = page, page.locator("#results .tile")

    def wait_until_idle(self):
        expect(self.page.locator("#viewer")).to_have_attribute("aria-busy", "false")
        expect(self.page.locator("#notice")).to_be_hidden()

    def upload_image(self, image, name="me.png", button="Choose a photo"):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name=button).click()
        chooser.value.set_files({"name": name, "mimeType": "image/png", "buffer": encode_image(image, "PNG")})

    def get_style_tile(self, name):
        return self.page.locator("#gallery").get_by_label(name, exact=True)

    def download_image(self, selector="#download"):
        """The downloaded image, and its suggested filename."""
        with self.page.expect_download() as download:
            self.page.click(selector)
        return Image.open(io.BytesIO(download.value.path().read_bytes())), download.value.suggested_filename

    def capture_preview(self, action):
        """Run `action`, and return the JSON of the preview that it requests."""
        with self.page.expect_response(
            lambda x: x.url.endswith("/api/preview") and x.status != 404
        ) as response:
            action()
        self.wait_until_idle()
        assert response.value.ok
        return response.value.json()

    def drag_brush(self):
        """Drag down the left side of the image, at x = 0.12."""
        box = self.page.locator("#paint").bounding_box()
        self.page.mouse.move(box["x"] + 0.12 * box["width"], box["y"] + 0.3 * box["height"])
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + 0.12 * box["width"], box["y"] + 0.9 * box["height"], steps=5)
        self.page.mouse.up()


@pytest.fixture(scope="module")
def server(start_server):
    with start_server() as server:
        yield server


@pytest.fixture
def page(browser, server, request):
    """The page in a new browser context. A script error or a request to another host fails the test."""
    (url, _), errors, hosts = server, [], set()
    with browser.new_context(**getattr(request, "param", {})) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda x: hosts.add(x.url.split("/")[2]) if x.url.startswith("http") else None)
        page.goto(url)
        expect(page.locator("#gallery .tile").nth(24)).to_be_attached()
        yield page
    assert not errors and hosts == {url.removeprefix("http://")}


@pytest.fixture
def driver(page):
    return PageDriver(page)
