"""Resuming, and the protection of files in the output directory."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from hairstyle import OutputError
from hairstyle.batch import run
from hairstyle.batch.manifest import Manifest
from hairstyle.batch.plan import plan_items
from hairstyle.cli import main
from hairstyle.imaging.io import read_photo

pytestmark = pytest.mark.usefixtures("faces", "stub_stages")
NAMES = ["a.jpg", "a.png", "deep/лицо 1"]
V1_OUTPUT = Path(__file__).parent / "data/v1"  # From `hairstyle segment faces -o out` in 0.3.0.


def read_files(directory="out"):
    return {x: x.read_bytes() for x in Path(directory).rglob("*") if x.is_file() and "-lock" not in x.name}


def append_bytes(path, content):
    with Path(path).open("ab") as file:
        file.write(content)


def test_only_changed_items_are_recomputed(run_crop):
    assert [run_crop(), run_crop(), run_crop(overwrite=True)] == [(3, 0, 0), (0, 3, 0), (0, 3, 0)]
    os.utime("faces/a.jpg")
    os.utime("out/a.jpg.png")
    assert run_crop() == (0, 3, 0)
    status = Path("faces/a.png").stat()
    Image.open("faces/a.jpg").save("faces/a.png")
    os.utime("faces/a.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("out/deep/лицо 1.png").unlink()
    assert [run_crop(), run_crop(size=512)] == [(2, 1, 0), (3, 0, 0)]
    shutil.move("out", "moved")
    assert [run_crop("moved", size=512), run_crop("moved")] == [(0, 3, 0), (3, 0, 0)]


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.png.png", b"mine"),
        ("index.html", b"<p>mine"),
        ("manifest.jsonl", b'{"mine": 1}\n'),
        ("manifest.jsonl", b"mine\n"),
        ("manifest.jsonl", b"mine"),
        ("manifest.jsonl", b"\xff\xfe\0"),
        ("manifest.jsonl", b'{"format": "hairstyle-manifest", "version": 3, "name": "a"}\n'),
    ],
)
@pytest.mark.parametrize("is_edit", [False, True])
def test_a_foreign_or_edited_file_needs_overwrite(run_crop, read_records, name, content, is_edit):
    Path("out").mkdir()
    if is_edit:
        run_crop()
    append_bytes(f"out/{name}", content)
    expected = read_files()
    with pytest.raises(OutputError, match=rf"{name}: .*--overwrite"):
        run_crop(size=512)
    assert read_files() == expected
    assert [run_crop(size=512, overwrite=True), run_crop(size=512)] == [(3, 0, 0), (0, 3, 0)]
    assert list(read_records()) == NAMES


@pytest.mark.parametrize(
    "command, name",
    [
        ("crop", "a.png"),
        ("segment", "a.png"),
        ("embed", "a.npy"),
        ("align --hair style.jpg", "a.safetensors"),
        ("batch --bald", "a.png"),
    ],
)
def test_every_command_protects_its_outputs_and_accepts_overwrite(command, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    Path("a.jpg").write_text("junk")
    assert "was not written by this batch" in CliRunner().invoke(main, f"{command} a.jpg -o out").stderr
    assert "not an image" in CliRunner().invoke(main, f"{command} a.jpg -o out --overwrite").stderr
    assert Path("out", name).read_text() == "mine"


def test_an_original_in_a_subdirectory_of_the_source_is_protected(run_crop):
    shutil.copy("faces/a.png", "faces/deep/a.png.png")
    with pytest.raises(OutputError, match="was not written by this batch"):
        run_crop("faces/deep")
    assert Path("faces/deep/a.png.png").read_bytes() == Path("faces/a.png").read_bytes()


def test_overwrite_never_replaces_an_input():
    with pytest.raises(OutputError, match="is an input"):
        run("crop", "faces/a.png", "faces", overwrite=True)


def test_a_dangling_symlink_is_foreign(run_crop):
    Path("out").mkdir()
    Path("out/a.png.png").symlink_to("missing")
    with pytest.raises(OutputError, match="--overwrite"):
        run_crop()


def test_hidden_files_of_other_programs_are_kept(run_crop):
    Path("out/.shelf").mkdir(parents=True)
    for name in (".lock", ".shelf/data"):
        Path("out", name).write_text("mine")
    run_crop()
    assert Path("out/.lock").read_text() == Path("out/.shelf/data").read_text() == "mine"


def test_a_file_created_during_the_run_fails_its_item(run_crop):
    def create_file(record):
        Path("out/a.png.png").write_text("mine")

    assert run_crop(on_record=create_file) == (2, 0, 1) and Path("out/a.png.png").read_text() == "mine"


def test_a_failed_rerun_keeps_the_earlier_result_replaceable(run_crop, read_records):
    run_crop()
    expected = Path("out/a.png.png").read_bytes()
    assert [run_crop(face_index=1), run_crop(face_index=2)] == [(0, 0, 3)] * 2
    assert Path("out/a.png.png").read_bytes() == expected
    assert list(read_records()["a.png"]["retained"]) == ["a.png.png"]
    assert run_crop(size=512) == (3, 0, 0) and read_records()["a.png"]["retained"] == {}


def test_a_replaced_result_keeps_its_permissions(run_crop):
    run_crop()
    Path("out/a.png.png").chmod(0o600)
    assert run_crop(size=512) == (3, 0, 0) and Path("out/a.png.png").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_kill_around_the_move_needs_no_overwrite(run_crop, monkeypatch, is_moved):
    run_crop()
    append_record = Manifest.append_record

    def interrupt_append(manifest, record):
        if record["status"] == "pending":
            append_record(manifest, record)
        if record["status"] == "done" or not is_moved:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Manifest, "append_record", interrupt_append)
        run_crop(size=512)
    assert read_photo("out/a.jpg.png").size[0] == (512 if is_moved else 256)
    assert run_crop(size=512) == (3, 0, 0)


def test_a_full_disk_stops_the_run_and_loses_nothing(run_crop, read_records, monkeypatch):
    write_bytes = Path.write_bytes

    def fail_after_first_result(path, content):
        if Path("out/a.jpg.png").exists():
            write_bytes(path, content[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_bytes(path, content)

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="No space left"):
        patch.setattr(Path, "write_bytes", fail_after_first_result)
        run_crop()
    append_bytes("out/manifest.jsonl", b'{"format": "hairstyle-man')
    assert run_crop() == (2, 1, 0) and list(read_records()) == NAMES


def test_results_in_the_source_directory_are_not_inputs(run_crop, read_records):
    Path("faces/deep/лицо 1.PNG").unlink()
    assert [run_crop("faces"), run_crop("faces")] == [(2, 0, 0), (0, 2, 0)]
    assert [run_crop("faces", face_index=1), run_crop("faces", size=512)] == [(0, 0, 2), (2, 0, 0)]
    assert list(read_records("faces")) == NAMES[:2]
    assert len(plan_items("style.jpg", Path("faces"), {"hair": "faces"})) == 2


def test_an_edited_result_in_the_source_directory_is_an_input_only_without_its_photo(run_crop):
    Path("faces/deep/лицо 1.PNG").unlink()
    run_crop("faces")
    append_bytes("faces/a.jpg.png", b"edit")
    with pytest.raises(OutputError, match="has changed since it was written"):
        run_crop("faces")
    Path("faces/a.jpg").unlink()
    assert [item.photos["face"].name for item in plan_items("faces", Path("faces"), {})] == [
        "a.jpg.png",
        "a.png",
    ]


@pytest.fixture
def v1_output(face_path, monkeypatch):
    shutil.copytree(V1_OUTPUT, "out")
    shutil.rmtree("faces")
    Path("faces").mkdir()
    shutil.copy(face_path, "faces/a.jpg")
    Path("faces/b.jpg").write_text("junk")
    # Another release or other models make every item stale, whatever the manifest's version.
    monkeypatch.setattr("hairstyle.batch.task.version", lambda name: "0.3.0")
    monkeypatch.setattr("hairstyle.batch.task.compute_fingerprint", lambda checksums: "d74c40e1b98669f7")


def test_a_version_1_manifest_resumes(v1_output, read_records):
    report = run("segment", "faces", "out")
    assert (report.done, report.reused, list(report.failed)) == (0, 1, ["b"])
    assert Path("out/a.png").read_bytes() == (V1_OUTPUT / "a.png").read_bytes()
    assert [record["version"] for record in read_records().values()] == [2, 2]


def test_a_version_1_result_is_replaceable(v1_output, run_crop):
    assert run_crop() == (1, 0, 1) and read_photo("out/a.png").size == (256, 256)


@pytest.mark.parametrize("name", ["a.png", "index.html"])
def test_an_edit_to_a_version_1_output_is_detected(v1_output, run_crop, name):
    append_bytes(f"out/{name}", b"edit")
    with pytest.raises(OutputError, match=f"{name}: .*--overwrite"):
        run_crop()
