import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from hairstyle.cli import main
from hairstyle.core.catalogue import resolve_reference


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.open(resolve_reference("ivy-league")).resize((256, 256)).save("me.png")


def run_command(line):
    return CliRunner().invoke(main, line, catch_exceptions=False)


def is_changed(path):
    return not np.array_equal(Image.open(path), Image.open("me.png"))


def test_the_option_takes_a_reference_or_none():
    assert run_command("transfer --face me.png --beard full-beard").stdout == "me-with-full-beard.png\n"
    assert run_command("transfer --face me.png --beard none").stdout == "me-shaved.png\n"
    assert is_changed("me-with-full-beard.png") and not is_changed("me-shaved.png")


@pytest.mark.parametrize("option, cell", [("none", "full-beard"), ("full-beard", "NONE")])
def test_a_cell_overrides_the_batch_option(option, cell):
    Path("pairs.csv").write_text(f"face,beard\nme.png,{cell}\nme.png,\n")
    assert run_command(f"batch pairs.csv -o out --beard {option}").exit_code == 0
    assert is_changed("out/me-with-full-beard.png") and not is_changed("out/me.png")
    records = {x["name"]: x for x in map(json.loads, Path("out/manifest.jsonl").read_text().splitlines())}
    assert records["me"]["settings"]["beard"] == "none" and "beard" not in records["me"]["inputs"]


def test_a_shared_reference_without_a_beard_stops_a_batch():
    result = run_command("batch me.png -o out --beard ivy-league")
    assert result.exit_code == 1 and result.stderr.count("\n") == 1 and "has no beard" in result.stderr
