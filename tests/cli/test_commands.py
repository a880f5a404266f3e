import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from hairstyle.cli import main
from hairstyle.core.presets import PRESETS, Preset, Steps
from hairstyle.core.weights import load_model_table
from hairstyle.parsing.labels import Label


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, face_path, hair_path):
    monkeypatch.chdir(tmp_path)
    for name, path in (("a.jpg", face_path), ("b.jpg", hair_path)):
        Image.open(path).resize((320, 320)).save(name, quality=95)
    Path("text.png").write_text("not an image")
    Image.new("RGB", (300, 200), "teal").save("empty.png")
    return tmp_path


def read_image(path):
    with Image.open(path) as image:
        image.load()
    return image


def run_command(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_without_an_output_it_writes_a_new_file_and_prints_its_name():
    Path("a-with-b.png").write_text("an earlier result")
    assert run_command("transfer --face a.jpg --hair b.jpg --backend warp").stdout == "a-with-b-2.png\n"
    assert read_image("a-with-b-2.png").size == (320, 320)
    assert Path("a-with-b.png").read_text() == "an earlier result"


def test_stages_and_json_from_an_embedding():
    assert run_command("embed b.jpg -o codes --preset fast").exit_code == 0
    line = (
        "transfer --face a.jpg --hair codes/b.safetensors --preset fast -o out/c.jpg --stages stages --json"
    )
    report = json.loads(run_command(line).stdout)
    assert (report["output"], report["size"]) == ("out/c.jpg", [320, 320]) and report["seconds"]["align"] > 0
    assert read_image("out/c.jpg").format == "JPEG" and read_image("codes/b.png").size == (1024, 1024)
    stages = {path.stem.split("-")[1] for path in Path("stages").iterdir()}
    assert stages == {"crop", "parse", "embed", "target", "align", "blend", "composite"}


def test_align_follows_a_mask_and_its_output_is_a_reference(monkeypatch):
    monkeypatch.setitem(PRESETS, "fast", Preset(Steps(2, 0, 0, 0), Steps(4, 0, 0, 0)))
    mask = Image.new("L", (320, 320))
    mask.paste(255, (60, 20, 260, 80))
    mask.save("mask.png")
    assert run_command("align a.jpg --mask mask.png --preset fast -o out").exit_code == 0
    left, top, right, bottom = read_image("out/a.png").point(lambda x: x == Label.HAIR).getbbox()
    assert (left, top, right, bottom) == (48, 16, 208, 64)
    assert read_image("out/a.render.jpg").size == (1024, 1024)
    line = "transfer --face b.jpg --appearance out/a.safetensors --backend warp -o single.png"
    assert run_command(line).exit_code == 0
    Path("list.csv").write_text("face,appearance\nb.jpg,out/a.safetensors\nb.jpg,text.npy")
    Path("text.npy").write_text("not an array")
    assert "text.npy: not a readable" in run_command("batch list.csv --backend warp -o many").stderr
    assert read_image("many/b-with-a.png").tobytes() == read_image("single.png").tobytes()


def test_no_cache_writes_no_cache_file(working_directory, monkeypatch):
    monkeypatch.setenv("HAIRSTYLE_CACHE", str(working_directory / "cache"))
    run_command("embed a.jpg -o codes --preset fast --no-cache")
    assert not Path("cache").exists()
    run_command("embed a.jpg -o more --preset fast")
    assert any(Path("cache/codes").iterdir())
    run_command("clear-cache")
    assert not Path("cache/codes").exists()


@pytest.mark.parametrize(
    "line, message",
    [
        ("transfer --face missing.png --hair b.jpg", "missing.png: no such file"),
        ("transfer --face a.jpg --hair text.png", "text.png: not an image"),
        ("transfer --face empty.png --hair b.jpg", "empty.png: no face found"),
        ("transfer --face a.jpg --hair b.jpg --hair-index 1", "b.jpg: no face has index 1"),
        ("transfer --face a.jpg --hair b.jpg -o ./b.jpg", "b.jpg: is an input"),
        ("transfer --face a.jpg --hair b.jpg -o new/../b.jpg", "b.jpg: is an input"),
        ("transfer --face a.jpg --hair b.jpg -o c.txt", "c.txt: the name must end"),
        ("transfer --face a.jpg --hair b.jpg -o a.jpg/c.png", "a.jpg: cannot be written"),
        ("transfer --face a.jpg --hair b.jpg --generator missing.pt", "missing.pt: no such file"),
        ("transfer --face a.jpg --hair missing.npz", "missing.npz: no such file"),
        ("align a.jpg --mask text.png -o out", "text.png: not an image"),
        ("align a.jpg --mask empty.png --shape b.jpg -o out", "shape and mask both set"),
        ("transfer --face a.jpg", "nothing to change"),
        ("transfer --face a.jpg --color blurple", "'blurple' is not a colour"),
        ("transfer --face a.jpg --highlights blurple", "'blurple' is not a colour"),
        ("transfer --face a.jpg --roots own --ends own", "nothing to change"),
        ("transfer --face a.jpg --ends red --bald", "bald leaves no hair for ends"),
        ("transfer --face a.jpg --color red --appearance b.jpg", "give only one"),
        ("transfer --face a.jpg --hair b.jpg --bald", "give only one"),
        ("transfer --face a.jpg --shape b.jpg --mask b.jpg", "give only one"),
        ("transfer --face a.jpg --hair b.jpg --strength 2", "from 0 to 1"),
        ("transfer --face a.jpg --mask empty.png", "empty.png: is 300x200"),
        ("transfer --face a.jpg --strokes text.png", "text.png: cannot be read as JSON"),
        ("transfer --face a.jpg --hair b.jpg --generator text.png", "text.png: "),
        ("transfer --face a.jpg --hair b.jpg --backend michigan --michigan .", "three files"),
        ("transfer --face a.jpg --hair b.jpg --landmarks text.png", "text.png: damaged"),
        ("transfer --face a.jpg --hair missing.safetensors", "missing.safetensors: no such file"),
        ("batch . -o out --hair missing.jpg", "missing.jpg: no such file"),
        ("batch . -o out", "nothing to change"),
        ("batch . -o a.jpg/out --hair b.jpg", "cannot be written"),
        ("segment . -o .", "empty.png: is an input"),
        ("crop missing -o out", "missing: no such file"),
        ("weights nothing", "no model 'nothing'"),
    ],
)
def test_invalid_input_prints_one_line_and_modifies_no_file(working_directory, line, message):
    before = {path: path.read_bytes() for path in working_directory.iterdir()}
    result = run_command(line)
    assert result.exit_code == 1 and len(result.stderr.splitlines()) == 1 and message in result.stderr
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == before


@pytest.mark.parametrize("command, mode, size", [("segment", "P", 320), ("crop --size 256", "RGB", 256)])
def test_a_directory_is_mirrored_despite_invalid_photos(command, mode, size):
    Path("deep").mkdir()
    Path("b.jpg").rename("deep/b.JPG")
    for _ in range(2):  # The second run must not read the first run's results as inputs.
        result = run_command(f"{command} . -o out")
        assert result.exit_code == 1 and result.stderr.count("Error: ") == 2
        assert sorted(Path("out").rglob("*.png")) == [Path("out/a.png"), Path("out/deep/b.png")]
    assert (read_image("out/a.png").mode, read_image("out/a.png").size) == (mode, (size, size))


def test_a_sheet_has_a_tile_for_each_reference():
    assert run_command("sheet b.jpg a.jpg --face a.jpg --backend warp").stdout == "a-sheet.png\n"
    sheet = read_image("a-sheet.png")
    assert 2.5 < sheet.width / sheet.height < 3.1


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_shell_completion(shell):
    completion_variables = {
        "COMP_WORDS": "hairstyle transfer --preset f",
        "COMP_CWORD": "f" if shell == "fish" else "3",
    }
    environment = completion_variables | {"_HAIRSTYLE_COMPLETE": f"{shell}_complete"}
    assert "fast" in CliRunner().invoke(main, env=environment, prog_name="hairstyle").stdout


def test_weights_lists_every_model():
    listing = run_command("weights").stdout
    assert all(model.sha256 in listing and model.licence in listing for model in load_model_table().values())


def test_doctor_reports_the_active_implementation_and_the_reason(monkeypatch):
    monkeypatch.setenv("STYLEGAN2_OPS", "reference")
    report = subprocess.check_output([sys.executable, "-m", "hairstyle", "doctor"], text=True)
    assert "cpu ops   PyTorch reference: STYLEGAN2_OPS=reference is set" in report


def test_help_does_not_import_pytorch():
    code = "import sys, hairstyle.cli; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
