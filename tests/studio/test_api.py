import io
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from PIL import Image

from hairstyle.core.presets import BACKENDS, PRESETS
from hairstyle.fitting.controls import Controls
from hairstyle.imaging.io import encode_image
from hairstyle.studio.limits import Limits
from hairstyle.studio.photos import StoredPhoto
from hairstyle.studio.schemas import TransferForm


def create_client(url, **settings):
    return httpx.Client(base_url=f"{url}/api", timeout=120, trust_env=False, **settings)


def decode_image(response):
    assert response.status_code == 200, response.text
    return Image.open(io.BytesIO(response.content))


@pytest.fixture(scope="module")
def server(start_server):
    with start_server(limits=Limits(upload_bytes=4 << 20, photo_pixels=4_000_000, queue_size=3)) as server:
        yield server


@pytest.fixture
def client(server):
    with create_client(server[0]) as client:
        yield client


def wait_until(client, job, condition):
    while not condition(status := client.get(f"/jobs/{job['id']}").json()):
        assert status["state"] in ("queued", "running"), status
        time.sleep(0.02)
    return status


def test_a_transfer_equals_the_library_result_and_writes_no_file(
    client, stylist, embeddings, face_path, hair_path, tmp_path, monkeypatch
):
    expected = stylist.blend(*embeddings, seed=2).image
    monkeypatch.setenv("HAIRSTYLE_CACHE", str(tmp_path))
    monkeypatch.setattr("tempfile.SpooledTemporaryFile.rollover", None)
    files = {"face": encode_image(Image.open(face_path), "PNG"), "hair": hair_path.read_bytes()}
    assert np.array_equal(decode_image(client.post("/transfer", files=files, data={"seed": 2})), expected)
    assert len(files["face"]) > 1 << 20 and not any(tmp_path.iterdir())


def test_the_schema_has_every_control(client, server):
    assert set(Controls.__dataclass_fields__) < set(TransferForm.model_fields)
    assert {"/api/health", "/api/transfer", "/api/jobs"} < set(
        client.get(f"{server[0]}/openapi.json").json()["paths"]
    )
    assert len(client.get("/styles").json()) >= 24


@pytest.mark.parametrize("field, expected", [("backend", BACKENDS), ("preset", PRESETS)])
def test_the_schema_lists_the_library_choices(field, expected):
    assert TransferForm.model_json_schema()["properties"][field]["enum"] == list(expected)


def test_an_upload_selects_its_default_face(client, server, couple):
    files = {"photo": encode_image(couple.reduce(2), "PNG")}
    photo = client.post("/photos", files=files, data={"face_index": 1}).json()
    assert [bool(face["colour"]) for face in photo["faces"]] == [False, True]
    stored = server[1].store.get(photo["id"], None, StoredPhoto)
    assert stored.get_source(server[1].stylist, None).face is stored.detected_faces[1]
    response = client.post("/photos", files=files, data={"face_index": 2})
    assert response.status_code == 422 and "no face has index 2" in response.json()["detail"]


def test_a_job_shows_progress_and_previews_and_can_be_cancelled(client, small_face):
    def start_job(**data):
        return client.post(
            "/jobs?previews=true", files={"face": small_face}, data={"hair": "pixie"} | data
        ).json()

    slow_job, queued_job = start_job(preset="best"), start_job(backend="warp")
    assert 0 < wait_until(client, slow_job, lambda x: x["previews"] and x["progress"])["progress"] < 1
    assert decode_image(client.get(f"/jobs/{slow_job['id']}/preview")).size == (256, 256)
    assert client.get(f"/jobs/{queued_job['id']}/result").status_code == 409
    assert client.delete(f"/jobs/{slow_job['id']}").json()["state"] == "cancelled"
    wait_until(client, queued_job, lambda x: x["state"] == "done")
    assert decode_image(client.get(f"/jobs/{queued_job['id']}/result")).size == (256, 256)
    assert client.get(f"/jobs/{slow_job['id']}/result").status_code == 409


@pytest.mark.parametrize(
    "files, data, status, cause",
    [
        ({"face": ("me.jpg", b"invalid")}, {"hair": "pixie"}, 422, "face (me.jpg): not an image"),
        ({"face": encode_image(Image.new("RGB", (99, 99)), "PNG")}, {"hair": "pixie"}, 422, "no face found"),
        ({"face": encode_image(Image.new("1", (3000, 3000)), "PNG")}, {"hair": "pixie"}, 413, "4 megapixels"),
        ({"face": bytes(5 << 20)}, {"hair": "pixie"}, 413, "4 MB"),
        ({"hair": b""}, {}, 422, "face: Field required"),
        (None, {"face": "pixie"}, 422, "nothing to change"),
        (None, {"face": "pixie", "color": "blurple"}, 422, "not a colour"),
        (None, {"face": "pixie", "strokes": "[[1]]"}, 422, "strokes"),
        (None, {"face": "pixie", "bald": "true", "generator": "a.pt"}, 422, "generator"),
        (None, {"face": "examples/face.jpg", "bald": "true"}, 404, "no photo has that id"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_an_invalid_request_reports_its_cause(client, files, data, status, cause):
    response = client.post("/transfer", files=files, data=data)
    assert response.status_code == status and cause in response.json()["detail"]


def test_the_size_limit_applies_without_content_length(client):
    headers = {"content-type": "multipart/form-data; boundary=x"}
    body = [b'--x\r\nContent-Disposition: form-data; name="face"; filename="a"\r\n\r\n', bytes(4 << 20)]
    assert client.post("/transfer", content=iter(body), headers=headers).status_code == 413


@pytest.mark.parametrize(
    "headers", [{"host": "shop.example"}, {"origin": "http://shop.example"}, {"origin": "null"}]
)
def test_a_foreign_host_or_origin_is_rejected(client, headers):
    assert client.get("/health", headers=headers).status_code == 403 and client.get("/health").is_success


def test_a_configured_token_is_required_on_every_route(start_server):
    with start_server(token="se cret") as (url, _), create_client(url) as client:
        assert {client.get(x).status_code for x in ("/health", f"{url}/", f"{url}/?token=wrong")} == {401}
        assert client.get("/health", headers={"authorization": "Bearer se cret"}).is_success
        assert client.get(f"{url}/?token=se%20cret", follow_redirects=True).url == f"{url}/"
        assert client.get("/health").is_success


def test_photos_belong_to_one_session_and_expire(client, server, small_face, monkeypatch):
    client.get(f"{server[0]}/")
    key = client.post("/photos", files={"photo": small_face}).json()["id"]
    with create_client(server[0]) as other:
        other.get(f"{server[0]}/")
        assert other.get(f"/photos/{key}").status_code == 404
        assert other.post("/preview", data={"face": key, "bald": True}).status_code == 404
    assert decode_image(client.get(f"/photos/{key}")).size == (256, 256)
    monkeypatch.setattr("hairstyle.studio.store.monotonic", lambda: time.monotonic() + 1801)
    assert client.get(f"/photos/{key}").status_code == 404 and not server[1].store.entries


def test_requests_beyond_the_queue_size_get_429(client, server, small_face):
    job_queue, release_event = server[1].job_queue, threading.Event()
    job_queue.executor.submit(release_event.wait, 60)

    def post_transfer(_):
        with create_client(server[0]) as own_client:
            return own_client.post("/transfer", files={"face": small_face}, data={"color": "red"})

    with ThreadPoolExecutor(20) as pool:
        futures = [pool.submit(post_transfer, number) for number in range(20)]
        while sum(x.done() for x in futures) < 17:
            assert client.get("/health").is_success
        release_event.set()
    assert sorted(x.result().status_code for x in futures) == [200] * 3 + [429] * 17


def test_the_command_listens_on_loopback():
    command = [sys.executable, "-m", "hairstyle", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.fullmatch(r"Open (http://127\.0\.0\.1:\d+)/\n", process.stdout.readline())[1]
            assert create_client(url).get("/health").json()["status"] == "ok"
        finally:
            process.terminate()
