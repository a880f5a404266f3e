from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from PIL import Image

from hairstyle import Stylist
from hairstyle.cli import main
from hairstyle.compositing import comparison
from hairstyle.fitting.colour_names import parse_colour
from hairstyle.imaging.sheet import build_contact_sheet


@pytest.fixture(autouse=True)
def captions(tmp_path, monkeypatch, face_path, stylist):
    """The captions of the sheet, by row. Each transfer is replaced by a fill with its colour."""
    monkeypatch.chdir(tmp_path)
    Image.open(face_path).resize((256, 256)).save("me.png")
    rows = []

    def fill_with_colour(self, face, hair, color, **controls):
        image = Image.new("RGB", face.photo.size, parse_colour(color or "#000"))
        return SimpleNamespace(image=image, embeddings={})

    def record_captions(tiles, columns, side):
        rows.extend([x[0] for x in tiles[start : start + columns]] for start in range(0, len(tiles), columns))
        return build_contact_sheet(tiles, columns, side)

    monkeypatch.setattr(Stylist, "transfer", fill_with_colour)
    monkeypatch.setattr(comparison, "build_contact_sheet", record_captions)
    monkeypatch.setattr("hairstyle.stylist.Models", lambda *settings: stylist.models)
    return rows


def run_sheet(line):
    return CliRunner().invoke(main, f"sheet --face me.png --backend warp {line}", catch_exceptions=False)


def test_a_grid_of_cuts_by_colours_survives_a_bad_reference(captions):
    Path("cuts").mkdir()
    Path("cuts/bad.jpg").write_text("not an image")
    Path("cuts/good.png").write_bytes(Path("me.png").read_bytes())
    result = run_sheet("cuts --color 6N --color copper")
    assert (result.exit_code, result.stdout) == (1, "me-sheet.png\n")
    assert result.stderr.startswith("Error: cuts/bad.jpg: not an image") and result.stderr.count("\n") == 1
    assert captions == [["before", "bad: failed", "bad: failed"], ["before", "good, 6N", "good, copper"]]
    with Image.open("me-sheet.png") as sheet:
        assert [sheet.getpixel((x, 800)) for x in (800, 1300)] == [(99, 74, 56), (125, 73, 49)]


def test_colours_alone_are_written_as_a_pdf(captions):
    assert run_sheet("--color red --color 9A -o shades.PDF").exit_code == 0
    assert captions == [["before", "red", "9A"]]
    assert Path("shades.PDF").read_bytes().startswith(b"%PDF-")


@pytest.mark.parametrize(
    "line, expected",
    [
        ("", "needs references or colors"),
        ("pixy", "did you mean pixie?"),
        ("pixie --color red --color blurple", "'blurple' is not a colour"),
        ("--color red -o me.png", "is an input"),
        ("--color red -o out.doc", ".tif or .pdf"),
    ],
)
def test_bad_input_writes_nothing(line, expected):
    result = run_sheet(line)
    assert result.exit_code == 1 and expected in result.stderr and result.stderr.count("\n") == 1
    assert list(Path().iterdir()) == [Path("me.png")]


def test_the_library_takes_one_color_and_logs_a_bad_reference(stylist, captions, caplog):
    stylist.sheet("me.png", ["me.png", "missing.jpg"], color="red", seed=1)
    assert captions == [["before", "me, red", "missing: failed"]]
    assert caplog.messages == ["missing.jpg: no such file"]


def test_a_close_up_is_centred_on_the_head_and_stays_within_the_photo():
    image = Image.linear_gradient("L")  # Each pixel's value is its row.
    for origin, expected in ((100 + 100j, (93, 152)), (0j, (0, 59))):
        head = SimpleNamespace(face=SimpleNamespace(frame=SimpleNamespace(origin=origin, axis=40 + 0j)))
        close_up = comparison.crop_close_up(image, head)
        assert close_up.size == (60, 60) and close_up.getextrema() == expected
