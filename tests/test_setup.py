"""The Makefile, the package metadata and the test configuration."""

import os
import shutil
import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_a_first_transfer_prints_only_its_result(tmp_path, face_path, hair_path):
    arguments = [
        "transfer",
        "--face",
        face_path,
        "--hair",
        hair_path,
        "--preset=fast",
        "-o",
        tmp_path / "out.png",
    ]
    environment = os.environ | {"HAIRSTYLE_CACHE": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-m", "hairstyle", *arguments], env=environment, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (0, "")
    (line,) = process.stdout.splitlines()
    assert "out.png" in line


@pytest.mark.parametrize("module", ["hairstyle.stylist", "stylegan2_ops", "pipelines.training"])
def test_a_warning_from_this_project_is_an_error(module):
    with pytest.raises(FutureWarning):
        warnings.warn_explicit("deprecated", FutureWarning, "file.py", 1, module)


def test_make_demo_installs_no_extra():
    commands = subprocess.check_output(["make", "--dry-run", "--always-make", "demo"], cwd=ROOT, text=True)
    (install,) = [line for line in commands.splitlines() if "--editable" in line]
    assert "--editable . " in install and "face-alignment" not in commands


def test_no_requirement_is_pinned_or_installs_a_second_opencv():
    requirements = [
        x for group in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()) for x in group
    ]
    assert [x for x in requirements if "==" in x or "<" in x or x.startswith("face-alignment")] == []


@pytest.mark.parametrize(
    "has_shared, ci, outcome",
    [(False, "true", "1 skipped"), (True, "", "1 skipped"), (True, "true", "1 failed")],
)
def test_missing_conformance_data_fails_only_in_ci_with_a_shared_directory(tmp_path, has_shared, ci, outcome):
    (tests := tmp_path / "checkout/tests").mkdir(parents=True)
    if has_shared:
        (tmp_path / "shared").mkdir()
    shutil.copy(ROOT / "tests/conftest.py", tests)
    (tests / "test_case.py").write_text("def test_case(conformance):\n    conformance('case')\n")
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-ra"],
        cwd=tests,
        env=os.environ | {"CI": ci},
        capture_output=True,
        text=True,
    )
    assert outcome in process.stdout.splitlines()[-1] and "../shared" in process.stdout
