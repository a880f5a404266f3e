"""Error codes, notices, result formats, embeddings, custom styles and allowed origins."""

import io
import json
import time

import httpx
import numpy as np
import pytest
import torch
from PIL import Image

from hairstyle import Embedding, SettingError
from hairstyle.core.catalogue import load_built_in_styles
from hairstyle.imaging.io import encode_image
from hairstyle.inversion.codes import Codes
from hairstyle.studio.origins import normalise_origin

FRONT_END = "https://salon.example"
BLANK_IMAGE = encode_image(Image.new("RGB", (40, 40)), "PNG")


@pytest.fixture(scope="module")
def client(start_server, tmp_path_factory, small_face):
    directory = tmp_path_factory.mktemp("styles")
    (directory / "Wolf Cut #2.png").write_bytes(small_face)
    (directory / "broken.jpg").write_text("not an image")
    settings = {"token": "secret", "style_directory": directory, "allowed_origins": [f"{FRONT_END}:443/"]}
    headers = {"authorization": "Bearer secret"}
    with (
        start_server(**settings) as (url, _),
        httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client,
    ):
        yield client


def post_transfer(client, files=None, route="transfer", **fields):
    return client.post(f"/api/{route}", files=files, data={"backend": "warp"} | fields)


def get_error(response):
    return response.status_code, response.json()["code"], response.json()["field"]


@pytest.mark.parametrize(
    "files, fields, expected",
    [
        (None, {"bald": True}, (422, "missing_field", "face")),
        (None, {"face": "pixie", "strength": 2}, (422, "invalid_value", "strength")),
        (None, {"face": "pixie", "color": "blurple"}, (422, "invalid_value", "color")),
        (None, {"face": "pixie", "strokes": "[[1]]"}, (422, "invalid_value", "strokes")),
        (None, {"face": "pixie", "roots": "blurple"}, (422, "invalid_value", "roots")),
        (None, {"face": "pixie", "length": "knees"}, (422, "invalid_value", "length")),
        (None, {"face": "pixie", "color": "own"}, (422, "invalid_value", None)),
        (None, {"face": "pixie", "shape": "pixy"}, (404, "not_found", "shape")),
        ({"hair": b"text"}, {"face": "pixie"}, (422, "invalid_photo", "hair")),
        ({"hair": b"\2" + bytes(7) + b"{}"}, {"face": "pixie"}, (422, "invalid_embedding", "hair")),
        ({"face": BLANK_IMAGE}, {"hair": "pixie"}, (422, "no_face", "face")),
        (
            {"mask": encode_image(Image.new("L", (400, 40)), "PNG")},
            {"face": "wolf-cut-#2"},
            (422, "invalid_photo", "mask"),
        ),
    ],
)
def test_an_error_has_a_code_and_a_field(client, files, fields, expected):
    assert get_error(post_transfer(client, files, **fields)) == expected


def test_a_failed_job_has_the_same_error(client):
    job = post_transfer(client, {"face": BLANK_IMAGE}, "jobs", bald=True).json()
    while job["state"] in ("queued", "running"):
        time.sleep(0.02)
        job = client.get(f"/api/jobs/{job['id']}").json()
    assert job["failure"] == {"detail": job["error"], "code": "no_face", "field": "face"}
    assert get_error(client.get(f"/api/jobs/{job['id']}/result")) == (409, "not_available", None)


def test_the_document_lists_the_errors_and_the_token(client):
    operation = client.get("/openapi.json").json()["paths"]["/api/jobs/{key}/result"]["get"]
    assert operation["security"] == [{"token": []}]
    for status in ("401", "403", "404", "409", "422"):
        assert operation["responses"][status]["content"]["application/json"]["schema"]["$ref"].endswith(
            "/ErrorInfo"
        )
    assert get_error(client.get("/api/health", headers={"authorization": ""})) == (401, "invalid_token", None)
    assert get_error(client.put("/api/health")) == (405, "method_not_allowed", None)
    assert {"DELETE", "GET"} <= set(client.put("/api/jobs/0").headers["allow"].split(", "))


def test_the_choice_among_faces_is_a_notice(client, couple):
    files = {"photo": ("Zoë.png", encode_image(couple.reduce(2), "PNG"))}
    fields = {"face": client.post("/api/photos", files=files).json()["id"], "color": "copper"}
    detail = "photo (Zoë.png) has 2 faces; using the largest"
    notice = {"detail": detail, "code": "multiple_faces", "field": "face"}
    for index, subtype, expected in (({}, "jpeg", [notice]), ({"face_index": 0}, "webp", [])):
        response = post_transfer(client, route=f"transfer?format={subtype}", **fields, **index)
        assert json.loads(response.headers["hairstyle-notices"]) == expected
        image = Image.open(io.BytesIO(response.content))
        assert (image.get_format_mimetype(), image.size) == (f"image/{subtype}", (500, 350))
        assert response.headers["content-type"] == f"image/{subtype}"


def test_an_embedding_stands_for_its_photo(client, stylist, small_face, tmp_path):
    head = stylist.prepare(small_face)
    Embedding.from_fit(head, Codes(torch.zeros(2, 512), torch.zeros(2, 32, 32))).save(tmp_path / "me")
    photo = client.post("/api/photos", files={"photo": (tmp_path / "me").read_bytes()}).json()
    actual = Image.open(io.BytesIO(post_transfer(client, face=photo["id"], color="6RR").content))
    assert np.abs(np.array(actual, int) - stylist.transfer(head, color="6RR").image).mean() < 0.5


def test_uploaded_codes_stand_for_their_render(client, small_face, embeddings, tmp_path):
    Codes(embeddings[1].w_plus).save(path := tmp_path / "style.npy")
    photo = client.post("/api/photos", files={"photo": path.read_bytes()}).json()
    assert (photo["width"], len(photo["faces"])) == (1024, 1)
    Codes(torch.zeros(18, 512)).save(path)
    error = client.post("/api/transfer", files={"face": small_face, "hair": path.read_bytes()}).json()
    assert (error["code"], error["field"]) == ("invalid_embedding", "hair")


def test_custom_styles_come_first_and_every_style_has_a_thumbnail(client):
    styles = client.get("/api/styles").json()
    assert len(styles) == 1 + len(load_built_in_styles())
    assert [(x["name"], x["texture"]) for x in styles[:2]] == [("Wolf Cut #2", None), ("Big curls", "curly")]
    for style in styles[:2]:
        thumbnail = Image.open(io.BytesIO(client.get(style["thumbnail"]).content))
        assert (thumbnail.format, thumbnail.size) == ("JPEG", (256, 256))


def test_only_a_named_origin_is_admitted(client):
    preflight = {"origin": FRONT_END, "access-control-request-method": "POST", "authorization": ""}
    assert (
        client.options("/api/transfer", headers=preflight).headers["access-control-allow-origin"] == FRONT_END
    )
    response = client.get("/api/health", headers={"origin": FRONT_END})
    assert response.is_success and response.headers["access-control-allow-origin"] == FRONT_END
    assert "access-control-allow-credentials" not in response.headers
    assert client.get("/api/health", headers={"origin": FRONT_END, "authorization": ""}).status_code == 401
    response = client.get("/api/health", headers={"origin": "https://other.example"})
    assert get_error(response) == (403, "forbidden_origin", None)


@pytest.mark.parametrize("origin", ["*", "null", "salon.example", "https://*.example", f"{FRONT_END}/page"])
def test_an_origin_must_be_one_site(origin):
    with pytest.raises(SettingError, match="takes one site"):
        normalise_origin(origin)
