import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file

from hairstyle import NoFaceError
from hairstyle.backends.latent import backend
from hairstyle.batch import run, source_cache
from hairstyle.core import parallel
from hairstyle.parsing.labels import Label

pytestmark = pytest.mark.usefixtures("faces", "shared_models")
ALIGNED_V1_LAYOUT = {
    "w_plus": ("float32", (16, 512)),
    "features": ("float32", (512, 32, 32)),
    "frame": ("float64", (2, 2)),
    "landmarks": ("float64", (68, 2)),
    "target": ("uint8", (256, 256)),
}
FAST_SETTINGS = {"preset": "fast", "cache": False}


@pytest.fixture
def embed_counts(monkeypatch):
    """The number of photos embedded in each call."""
    counts, embed = [], backend.embed_heads

    def count_and_embed(heads, *arguments):
        counts.append(len(heads))
        return embed(heads, *arguments)

    monkeypatch.setattr(backend, "embed_heads", count_and_embed)
    return counts


def test_transfers_equal_the_stylists_and_fast_embeds_nothing(stylist, embed_counts, read_records):
    Path("faces/broken.jpg").write_text("junk")
    report = run("transfer", "faces", "out", hair="style.jpg", **FAST_SETTINGS)
    assert (
        report.done == 3 and "broken.jpg: not an image" in report.failed["broken"] and not any(embed_counts)
    )
    # A cached parse may come from an earlier test's worker thread.
    expected = np.array(stylist.using(cache=False).transfer("faces/a.png", "style.jpg").image, float)
    # A worker has fewer PyTorch threads, so its sums round differently.
    assert np.abs(expected - Image.open("out/a.png.png")).mean() < 1.5
    run("transfer", "faces/a.png", "one", hair="style.jpg", **FAST_SETTINGS)
    assert np.array_equal(expected, Image.open("one/a.png"))
    record = read_records()["a.png"]
    assert (record["format"], record["version"], record["status"]) == ("hairstyle-manifest", 2, "done")
    assert record["settings"]["preset"] == "fast" and record["seconds"]["align"] > 0
    assert read_records()["broken"]["status"] == "failed"


@pytest.mark.parametrize("worker_count", [1, 2])
def test_aligning_embeds_each_photo_once_even_if_it_spills_to_disk(
    stylist, embed_counts, monkeypatch, worker_count
):
    monkeypatch.setattr(source_cache, "MAX_IN_MEMORY", 1)
    monkeypatch.setattr(parallel, "MAX_WORKERS", worker_count)
    assert run("align", "faces", "out", pairing="random", batch_size=2, **FAST_SETTINGS).done == 3
    assert sum(embed_counts) == 3 and max(embed_counts) >= 2 and not Path("out/.hairstyle-work").exists()
    with safe_open(path := "out/a.png.safetensors", "np") as file:
        assert (file.metadata()["format"], file.metadata()["version"]) == ("hairstyle-aligned", "1")
        assert file.metadata()["generator"] == stylist.models.generator.checksum
        assert {key: (x.dtype.name, x.shape) for key, x in load_file(path).items()} == ALIGNED_V1_LAYOUT
        assert np.array_equal(file.get_tensor("w_plus"), np.load("out/a.png.npy"))
        assert np.array_equal(file.get_tensor("target"), Image.open("out/a.png.png"))
        assert (file.get_tensor("target") == Label.HAIR).mean() > 0.1


def test_an_aligned_photo_in_a_zip_is_not_resampled():
    assert run("crop", shutil.make_archive("faces", "zip", "faces"), "out", size=256).done == 3
    assert np.array_equal(Image.open("out/a.png.png"), Image.open("faces/a.png"))


def test_a_reference_that_every_item_needs_fails_at_once():
    Image.new("RGB", (200, 200)).save("style.jpg")
    with pytest.raises(NoFaceError, match=r"style\.jpg"):
        run("transfer", "faces", "out", hair="style.jpg", **FAST_SETTINGS)


def test_the_gallery_pages_and_shows_text_as_text(browser):
    note = "</script><b>bold"
    rows = ["faces/a.png," + note, *(f"missing{number}.jpg," for number in range(70))]
    Path("list.csv").write_text("\n".join(["face,note", *rows]))
    run("crop", "list.csv", "out", size=256)
    with browser.new_page() as page:
        page.goto(Path("out/index.html").resolve().as_uri())
        assert note in page.locator("figcaption").first.inner_text() and page.locator("b").count() == 0
        page.wait_for_function("document.querySelector('img').naturalWidth === 256")
        page.click("#next")
        assert page.locator("figure").count() == 11


def start_command(*arguments):
    for number in range(12):
        shutil.copy("faces/a.jpg", f"faces/copy{number}.jpg")
    command = [sys.executable, "-m", "hairstyle", *arguments]
    return psutil.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"})


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes(signal_number, read_records, run_crop):
    with start_command("crop", "faces", "-o", "out", "--size", "256") as process:
        process.stdout.readline()
        process.send_signal(signal_number)
    paths = [Path(f"out/{name}.png") for name, x in read_records().items() if x["status"] == "done"]
    finished = {path: path.stat().st_mtime_ns for path in paths}
    assert process.returncode and 0 < len(finished) < 15
    assert run_crop() == (15 - len(finished), len(finished), 0)
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
