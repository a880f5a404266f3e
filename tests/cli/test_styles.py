import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from hairstyle.cli import main
from hairstyle.core.catalogue import STYLE_DIRECTORY, load_built_in_styles, resolve_reference
from hairstyle.inversion.sources import read_source


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, face_path):
    monkeypatch.chdir(tmp_path)
    Image.open(face_path).resize((256, 256)).save("me.png")


def run_command(line):
    return CliRunner().invoke(main, line, catch_exceptions=False)


def test_the_index_lists_every_image():
    assert {style.path for style in load_built_in_styles().values()} == set(STYLE_DIRECTORY.glob("*.jpg"))
    assert len(run_command("styles").stdout.splitlines()) == len(load_built_in_styles()) >= 60


@pytest.mark.parametrize(
    "query, expected",
    [
        ("BOB blond", ["platinum-bob", "french-bob"]),
        ("long wavy", ["blonde-waves", "dark-waves", "beach-waves", "blowout"]),
        ("bangs red", ["red-fringe", "wispy-fringe"]),
        ("short gray", ["grey-sweep", "greying-coils", "caesar", "grey-waves"]),
        ("fade", ["skin-fade", "taper-fade"]),
        ("mohawk", []),
    ],
)
def test_a_search_matches_every_word(query, expected):
    result = run_command(f"styles {query}")
    assert [line.split()[0] for line in result.stdout.splitlines()] == expected
    assert result.exit_code == (0 if expected else 1)


def test_an_existing_file_takes_precedence_over_a_style():
    assert read_source("pixie").size == (768, 768)
    assert resolve_reference("Platinum Bob") == STYLE_DIRECTORY / "platinum-bob.jpg"
    assert resolve_reference("pixie.jpg") == "pixie.jpg"
    Path("me.png").rename("pixie")
    assert read_source("pixie").size == (256, 256)


@pytest.mark.parametrize("command", ["transfer --face me.png", "batch me.png -o out"])
@pytest.mark.parametrize("name, expected", [("pixy", "pixie?"), ("bob", "brown-bob or platinum-bob")])
def test_an_unknown_name_suggests_the_nearest(command, name, expected):
    result = run_command(f"{command} --shape {name}")
    assert result.exit_code == 1 and result.stderr.count("\n") == 1
    assert f"{name}: no such file or built-in style (did you mean {expected}" in result.stderr


def test_a_name_works_as_an_option_and_as_a_cell():
    assert run_command("transfer --face me.png --hair pixie --backend warp").stdout == "me-with-pixie.png\n"
    Path("pairs.csv").write_text("face,hair\nme.png,Pixie\nme.png,pixy\n")
    result = run_command("batch pairs.csv -o out --backend warp")
    assert result.exit_code == 1 and "did you mean pixie?" in result.stderr
    expected, actual = (np.array(Image.open(f"{x}/me-with-pixie.png"), int) for x in (".", "out"))
    assert np.abs(actual - expected).mean() < 0.5
    records = map(json.loads, Path("out/manifest.jsonl").read_text().splitlines())
    assert {x["name"]: x["status"] for x in records}["me-with-pixy"] == "failed"
