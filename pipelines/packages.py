"""Install, then transfer with no compiler: `python -m pipelines.packages wheel sdist git`."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import click
from PIL import Image
from uv import find_uv_bin

from hairstyle.core.weights import WeightsStore

ROOT = Path(__file__).parents[1]
# Package data and entry points that a transfer does not use.
CHECK_SCRIPT = """
import sys, hairstyle
from importlib.resources import files
from hairstyle.studio.app import create_app
assert sys.version.startswith(sys.argv[1]), sys.version
assert hairstyle.__file__.startswith(sys.prefix), hairstyle.__file__
for name in "py.typed", "batch/gallery.html", "studio/static/main.js", "core/styles/styles.json":
    assert (files("hairstyle") / name).is_file(), name
assert (files("stylegan2_ops") / "csrc/cpu.cpp").is_file()
assert "/api/transfer" in create_app(hairstyle.Stylist(), warm_up=False).openapi()["paths"]
"""


def run_uv(*arguments: str | Path, directory: Path) -> None:
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True, cwd=directory)


def build_requirement(kind: str, directory: Path) -> str:
    if kind == "git":
        return f"git+{ROOT.as_uri()}"
    # The wheel is built from the sdist, which also verifies that the sdist is complete.
    run_uv("build", "--out-dir", directory / "dist", directory=ROOT)
    return str(next(directory.glob("dist/*.whl" if kind == "wheel" else "dist/*.tar.gz")))


def check_package(kind: str, python_version: str, directory: Path) -> None:
    run_uv("venv", "--python", python_version, "env", directory=directory)
    run_uv("pip", "install", "--python", "env", build_requirement(kind, directory), directory=directory)
    scripts = Path(sysconfig.get_path("scripts", "venv", {"base": str(directory / "env")}))
    excluded_variables = ("PYTHONPATH", "CXX", "CC", "CUDA_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in excluded_variables} | {
        "PATH": str(scripts),
        "HAIRSTYLE_CACHE": str(directory / "cache"),
        "HAIRSTYLE_WEIGHTS": str(WeightsStore().directory),
        "STYLEGAN2_OPS_CACHE": str(directory / "kernels"),
    }

    def run_script(name: str, *arguments: str) -> str:
        command = [str(scripts / name), *arguments]
        process = subprocess.run(command, env=environment, cwd=directory, capture_output=True, text=True)
        if process.returncode or process.stderr:
            raise click.ClickException(
                f"{kind}: {name} {arguments[0]} exited with {process.returncode}; stderr:\n{process.stderr}"
            )
        return process.stdout

    for name in ("face.jpg", "hair.jpg"):
        shutil.copy(ROOT / "examples" / name, directory)
    run_script(
        "hairstyle", "transfer", "--face=face.jpg", "--hair=hair.jpg", "--preset=fast", "--output=out.png"
    )
    run_script("python", "-c", CHECK_SCRIPT, python_version)
    if "cpu ops   PyTorch reference" not in (report := run_script("hairstyle", "doctor")):
        raise click.ClickException(f"{kind}: the transfer used a compiler:\n{report}")
    with Image.open(directory / "face.jpg") as original, Image.open(directory / "out.png") as result:
        if original.size != result.size or original.tobytes() == result.tobytes():
            raise click.ClickException(f"{kind}: the result is unchanged, or its size is not {original.size}")


@click.command()
@click.argument("kinds", type=click.Choice(["wheel", "sdist", "git"]), nargs=-1, required=True)
@click.option("--python", "python_version", default="3.15", help="The Python version to install on.")
def main(kinds: tuple[str, ...], python_version: str) -> None:
    """Each kind gets a new virtual environment. The git URL installs the last commit."""
    for kind in kinds:
        with tempfile.TemporaryDirectory() as directory:
            check_package(kind, python_version, Path(directory))
        click.echo(f"{kind}: passed on Python {python_version}")


if __name__ == "__main__":
    main()
