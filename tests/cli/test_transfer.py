"""`hairstyle transfer` on rotated, transparent, oversized and malformed files."""

import stat
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from hairstyle.cli import main


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, face_path, hair_path):
    monkeypatch.chdir(tmp_path)
    for path in (face_path, hair_path):
        Image.open(path).resize((256, 256)).save(f"{path.stem}.png")


def run_transfer(line):
    return CliRunner().invoke(main, f"transfer --preset fast {line}".split(), catch_exceptions=False)


def test_rotated_photos_give_the_upright_result_in_their_own_orientation():
    Image.open("face.png").rotate(180).save("inverted.png")
    Image.open("hair.png").rotate(90).save("sideways.png")
    run_transfer("--face face.png --hair hair.png -o expected.png")
    run_transfer("--face inverted.png --hair sideways.png -o actual.png")
    face, expected, actual = (np.array(Image.open(f"{x}.png"), int) for x in ("face", "expected", "actual"))
    assert np.abs(np.rot90(actual, 2) - expected).mean() < 0.1 * np.abs(face - expected).mean()


def test_no_output_depends_on_hidden_pixels_and_a_private_output_stays_private():
    pixels = np.array(Image.open("face.png").convert("RGBA"))
    Path("red.png").touch(0o600)
    for name, hidden in (("red", (255, 0, 0, 0)), ("blue", (0, 0, 255, 0))):
        pixels[:, :50] = hidden
        Image.fromarray(pixels).save("cutout.png")
        run_transfer(f"--face cutout.png --color auburn --no-cache --stages {name} -o {name}.png")
    red, blue = (
        [x.read_bytes() for x in (Path(f"{n}.png"), *sorted(Path(n).iterdir()))] for n in ("red", "blue")
    )
    assert len(red) >= 4 and red == blue
    assert stat.S_IMODE(Path("red.png").stat().st_mode) == 0o600


def test_an_output_too_wide_for_its_format_is_rejected_before_face_detection():
    Image.new("RGB", (16_384, 2)).save("panorama.png")
    result = run_transfer("--face panorama.png --color auburn -o out.webp")
    assert result.exit_code == 1 and not Path("out.webp").exists()
    assert result.stderr.startswith("Error: out.webp: the result is 16384x2, but WEBP holds at most 16383 px")


@pytest.mark.parametrize("content", ["null", "0", "{}", "[[1, 2], [3, 4]]"])
def test_a_strokes_file_with_an_invalid_structure_is_named_in_the_error(content):
    Path("strokes.json").write_text(content)
    result = run_transfer("--face face.png --color auburn --strokes strokes.json")
    assert result.exit_code == 1 and "strokes.json: strokes must be a list of lines" in result.stderr
