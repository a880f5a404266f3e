import errno
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from hairstyle import PhotoError, SettingError
from hairstyle.batch import run
from hairstyle.batch.plan import deduplicate_names, plan_items
from hairstyle.batch.sources import find_photos
from hairstyle.cli import main

OUTPUT_DIRECTORY = Path("out")


def list_pairs(items):
    return [tuple(file.name for file in item.photos.values()) for item in items]


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "A", "a.jpg", "a-2"]), st.sampled_from([".jpg", ".JPG", ".png"]))
    )
)
def test_names_never_collide_even_where_case_is_ignored(files):
    names = deduplicate_names([stem for stem, _ in files], [stem + suffix for stem, suffix in files])
    assert len({name.casefold() for name in names}) == len(files)


@given(
    st.sampled_from([b"", b"face,hair\n", b"\xff\xfe"]), st.binary() | st.text('a.,;"\n\0/\\').map(str.encode)
)
def test_any_list_is_planned_inside_the_output_or_rejected(tmp_path_factory, start, rest):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.csv").write_bytes(start + rest)
    with suppress(SettingError):
        for item in plan_items(path, OUTPUT_DIRECTORY, {}):
            assert (
                item.name and not Path(item.name).is_absolute() and ".." not in Path(f"{item.name}.png").parts
            )


def test_list_paths_are_relative_to_the_list(faces):
    (faces / "pairs.csv").write_text("face,shape,kind\na.jpg,..\\style.jpg,x\n")
    (faces / "triples.txt").write_text("a.jpg ../style.jpg a.png\n\n")
    (row,), (triple,) = (
        plan_items(faces / name, OUTPUT_DIRECTORY, {}) for name in ("pairs.csv", "triples.txt")
    )
    assert row.photos["shape"].path == triple.photos["hair"].path == str(faces.parent / "style.jpg")
    assert (row.name, row.columns, triple.photos["appearance"].name) == (
        "a-with-style",
        {"kind": "x"},
        "a.png",
    )


def test_pairing_modes(faces):
    assert [x.name for x in plan_items(faces, OUTPUT_DIRECTORY, {"hair": "style.jpg"})] == [
        "a.jpg",
        "a.png",
        "deep/лицо 1",
    ]
    assert len({x.name for x in plan_items(faces, OUTPUT_DIRECTORY, {"hair": faces})}) == 9
    sampled = [
        list_pairs(plan_items(faces, OUTPUT_DIRECTORY, {"hair": faces}, "random", seed)) for seed in (0, 0, 1)
    ]
    assert sampled[0] == sampled[1] != sampled[2] and len(sampled[0]) == 3
    assert all(face != hair for face, hair in list_pairs(plan_items(faces, OUTPUT_DIRECTORY, {}, "random")))


@pytest.fixture
def archive(tmp_path):
    names = ["images1024x1024/00000/00000.png", "../up.jpg", "__MACOSX/._a.jpg", "LICENSE.txt"]
    with zipfile.ZipFile(path := tmp_path / "photos.zip", "w", zipfile.ZIP_DEFLATED) as file:
        for name in names:
            file.writestr(name, name * 5)
    return path


def test_a_zip_lists_its_photos_under_safe_names(archive):
    first, second = find_photos(archive)
    assert (first.name, second.name) == ("images1024x1024/00000/00000.png", "up.jpg")
    assert second.read()[0].read() == b"../up.jpg" * 5


def test_a_damaged_zip_is_rejected_or_reads_bounded_content(archive):
    original, rng, rejected = archive.read_bytes(), np.random.default_rng(0), 0
    for attempt in range(600):
        damaged = np.frombuffer(original, np.uint8).copy()
        damaged[rng.integers(len(original), size=3)] = rng.integers(256, size=3)
        (path := archive.with_stem(str(attempt))).write_bytes(damaged.tobytes())
        try:
            assert all(len(file.read()[0].read()) < 200 for file in find_photos(path))
        except PhotoError:
            rejected += 1
    assert rejected > 50


@pytest.fixture
def unreadable_directory(faces, monkeypatch):
    """Permissions do not bind root, so the error is injected."""
    scandir = os.scandir

    def deny_access(path):
        if str(path).endswith("faces/deep"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", deny_access)


def test_an_unreadable_source_subdirectory_is_reported(unreadable_directory, stub_stages):
    result = CliRunner().invoke(main, "crop faces -o out")
    assert result.exit_code == 1 and result.stdout.split() == ["out/a.jpg.png", "out/a.png.png"]
    assert result.stderr == f"Error: {Path('faces/deep').absolute()}: cannot be read: Permission denied\n"
    assert list(run("crop", "faces", "out").failed) == ["deep/"]


def test_an_unreadable_reference_subdirectory_stops_the_run(unreadable_directory):
    with pytest.raises(PhotoError, match="deep: cannot be read: Permission denied"):
        plan_items("style.jpg", OUTPUT_DIRECTORY, {"hair": "faces"})
