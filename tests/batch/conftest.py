import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from hairstyle import NoFaceError
from hairstyle.batch import run


@pytest.fixture
def faces(tmp_path, monkeypatch, face_path, hair_path):
    """In a new working directory: faces/ with three small photos, and style.jpg."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "faces/deep").mkdir(parents=True)
    first, second = (Image.open(path).resize((256, 256)) for path in (face_path, hair_path))
    first.save("faces/a.jpg")
    second.save("faces/a.png")
    first.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("faces/deep/лицо 1.PNG")
    shutil.copy(hair_path, "style.jpg")
    return tmp_path / "faces"


@pytest.fixture
def shared_models(stylist, monkeypatch):
    """Workers in this process share the models of the `stylist` fixture."""
    monkeypatch.setattr(
        "hairstyle.batch.stages.Stylist",
        lambda preset, backend, cache=True, **_: stylist.using(preset, backend, cache),
    )


@pytest.fixture
def stub_stages(monkeypatch):
    """Make "crop" a resize that loads no model. Every photo has exactly one face."""

    def resize_photo(stylist, photo, index, size):
        if index:
            raise NoFaceError(f"{photo.name}: no face has index {index}")
        return photo.to_image().resize((size, size))

    monkeypatch.setattr("hairstyle.stylist.Stylist.crop", resize_photo)


@pytest.fixture
def read_records():
    def read_manifest(directory="out"):
        lines = Path(directory, "manifest.jsonl").read_text().splitlines()
        return {record["name"]: record for record in map(json.loads, lines)}

    return read_manifest


@pytest.fixture
def run_crop():
    """Crop faces/ and return the numbers of done, reused and failed items."""

    def count_results(output="out", **options):
        report = run("crop", "faces", output, **{"size": 256} | options)
        return report.done, report.reused, len(report.failed)

    return count_results
