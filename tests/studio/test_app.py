import mimetypes

import httpx
import pytest

from hairstyle.core.errors import OutOfMemoryError


@pytest.fixture(scope="module")
def client(start_server):
    with start_server() as (url, _), httpx.Client(base_url=url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    "path, expected",
    [
        ("/", "text/html; charset=utf-8"),
        ("/static/main.js", "text/javascript; charset=utf-8"),
        ("/static/page.css", "text/css; charset=utf-8"),
        ("/static/icon.svg", "image/svg+xml"),
        ("/styles/pixie.jpg", "image/jpeg"),
    ],
)
def test_media_types_ignore_the_system_table(client, monkeypatch, path, expected):
    mimetypes.init()
    for suffix in (".html", ".js", ".css", ".svg", ".jpg"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_file_type("main.js")[0] == "text/plain"
    assert client.get(path).headers["content-type"] == expected


def test_running_out_of_memory_is_a_503(client, monkeypatch):
    def raise_out_of_memory(name):
        raise OutOfMemoryError

    monkeypatch.setattr("hairstyle.studio.routes.version", raise_out_of_memory)
    response = client.get("/api/health")
    assert (response.status_code, response.json()) == (
        503,
        {"detail": "the server is out of memory", "code": "out_of_memory", "field": None},
    )
