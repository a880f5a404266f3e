"""Scoring another method's results. No test here runs a transfer."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from hairstyle.cli import main
from hairstyle.metrics.external import find_results
from hairstyle.metrics.pairs import load_dataset


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, face_path, hair_path):
    monkeypatch.chdir(tmp_path)
    Path("results").mkdir()
    for name, path in (("a", face_path), ("b", hair_path)):
        Image.open(path).resize((256, 256)).save(f"{name}.png")
    Path("pairs.csv").write_text("face,hair,Truth,kind\na.png,b.png,b.png,swap\nb.png,a.png,a.png,swap\n")


def run_evaluate(options=""):
    line = f"evaluate pairs.csv --results results --skip lpips --skip dinov2 {options}"
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def read_report():
    return json.loads(Path("evaluation/evaluation.json").read_text())


def test_an_unedited_photo_and_the_truth_get_the_extreme_scores():
    shutil.copy("a.png", "results/a-with-b.png")
    Image.open("a.png").resize((512, 512), Image.Resampling.NEAREST).save("results/b.webp", lossless=True)
    result = run_evaluate()
    unedited, restored = read_report()["pairs"]
    assert [unedited[name] for name in ("restore", "identity", "kept", "leftover", "halo")] == [
        1,
        0,
        60,
        1,
        0,
    ]
    assert unedited["shape"] < 0.7 < restored["shape"] and restored["restore"] == 0
    assert result.exit_code == 0 and "| swap        | 0.5 " in result.stdout
    assert "Truth" not in read_report()["by"] and not Path("evaluation/results").exists()


@pytest.mark.parametrize(
    "size, message", [(None, "has no result named b-with-a"), ((256, 200), "needs the aspect ratio")]
)
def test_a_missing_or_unusable_result_counts_as_a_refusal(size, message):
    shutil.copy("b.png", "results/a.png")
    if size:
        Image.new("RGB", size).save("results/b.png")
    result = run_evaluate()
    assert result.exit_code == 1 and message in result.stderr and len(result.stderr.splitlines()) == 1
    assert [pair["restore"] for pair in read_report()["pairs"]] == [0, 1]


@pytest.mark.parametrize(
    "rows, file_names, expected",
    [
        ("face,hair\nx/a.png,b.png", ["x/a-with-b.jpg", "a.png"], ["x/a-with-b.jpg"]),
        ("face,hair\nx/a.png,b.png", ["a-with-b.jpg", "a.png"], ["a-with-b.jpg"]),
        ("face,hair\na.png,b.png\na.png,c.png", ["a-with-c.png", "a.png"], ["a-with-c.png"]),
        ("face,hair,result\na.png,b.png,.\\x\\7.png", ["x/7.png", "x/7.jpg", "a.png"], ["x/7.png"]),
    ],
)
def test_results_match_by_their_most_specific_unambiguous_name(rows, file_names, expected):
    Path("pairs.csv").write_text(rows)
    Path("results/x").mkdir()
    for name in file_names:
        Path("results", name).touch()
    items = load_dataset(Path("pairs.csv"), Path("out"), None, None, 0).items
    assert [
        file.name for file in find_results(items, Path("results"), Path("out")).files.values()
    ] == expected


def test_a_color_column_has_no_colour_score():
    Path("pairs.csv").write_text("face,hair,color\na.png,b.png,blue")
    shutil.copy("b.png", "results/a.png")
    run_evaluate()
    assert read_report()["mean"]["colour"] is None and read_report()["mean"]["shape"] > 0.7


def test_a_directory_is_paired_by_the_seed():
    for index in range(12):
        Path(f"results/{index:02}.png").touch()
    datasets = [load_dataset(Path("results"), Path("out"), None, None, seed) for seed in (0, 0, 1)]
    assert datasets[0] == datasets[1] and datasets[0].items != datasets[2].items
    assert [file.stem for file in datasets[0].real_photos] == [f"{index:02}" for index in range(6, 12)]


@pytest.mark.parametrize(
    "files, options, message",
    [
        ({}, "--preset fast", "preset has no effect with results"),
        ({}, "--labels results", "labels has no effect with results"),
        ({"results/a.jpg": ""}, "", "a.jpg and a.png both match"),
        ({"pairs.csv": "face,hair\nb.png,a.png"}, "", "has no result named b-with-a"),
        ({"pairs.csv": "face,hair,truth\na.png,b.png,gone.png"}, "", "gone.png: no such file"),
        ({"evaluation.json": "{}"}, "-o .", "not a hairstyle evaluation report; it would be overwritten"),
        ({"sheet.png": "", "pairs.csv": "face,hair\na.png,sheet.png"}, "-o .", "sheet.png: is an input"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(files, options, message):
    shutil.copy("a.png", "results/a.png")
    for name, content in files.items():
        Path(name).write_text(content)
    before = set(Path().rglob("*"))
    result = run_evaluate(options)
    assert result.exit_code == 1 and message in result.stderr and len(result.stderr.splitlines()) == 1
    assert set(Path().rglob("*")) == before
