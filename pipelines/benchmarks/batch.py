"""Time batches and their planning: `python -m pipelines.benchmarks.batch DIRECTORY --hair HAIR`."""

import json
import shutil
import tempfile
from pathlib import Path
from time import perf_counter

import click
from PIL import Image

from hairstyle.batch.manifest import NAME
from hairstyle.batch.sources import File, find_photos
from hairstyle.parsing.labels import Label
from pipelines.benchmarks.timing import measure_command, measure_unit
from pipelines.options import DIRECTORY

FFHQ_IMAGE_COUNT = 70_000


def _benchmark_resume(work_directory: Path) -> None:
    """Segment one small photo, replicate its files and record 70,000 times, and time the resumed run."""
    photos, labels, output = (work_directory / name for name in ("photos", "labels", "out"))
    for directory, image in (
        (photos, Image.new("RGB", (8, 8))),
        (labels, Image.new("L", (8, 8), Label.HAIR)),
    ):
        directory.mkdir()
        image.save(directory / "first.png")
    arguments = ("segment", photos, "-o", output, "--labels", labels)
    measure_command(*arguments)
    line, start = (output / NAME).read_text(), perf_counter()
    with (output / NAME).open("a") as manifest:
        for name in (f"{index // 1000:02}000/{index:05}" for index in range(FFHQ_IMAGE_COUNT)):
            record = json.loads(line.replace("first", name))
            for entry in (*record["inputs"].values(), *record["outputs"].values()):
                (path := Path(entry["file"])).parent.mkdir(exist_ok=True)
                shutil.copyfile(path.parents[1] / "first.png", path)
                entry["stamp"] = File.from_path(path).stamp
            manifest.write(f"{json.dumps(record)}\n")
    click.echo(f"created {FFHQ_IMAGE_COUNT} completed items in {perf_counter() - start:.0f} s")
    click.echo("planning and resuming them: {:.1f} s, {:.2f} GiB".format(*measure_command(*arguments)))


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("directory", type=DIRECTORY)
@click.argument("options", nargs=-1)
@click.option("--stage", default="batch", show_default=True)
@click.option("--count", "counts", type=int, multiple=True, default=(20, 200))
@click.option("--large", "is_large", is_flag=True, help="Also time resuming a run of 70,000 items.")
def main(
    directory: Path, options: tuple[str, ...], stage: str, counts: tuple[int, ...], is_large: bool
) -> None:
    """OPTIONS are passed to the command. Times include start-up; memory is the main process's peak RSS."""
    unit_seconds = measure_unit()
    for count in counts:
        with tempfile.TemporaryDirectory() as work_directory:
            rows = [file.path for file in find_photos(directory)[:count]]
            csv_path, output = Path(work_directory, "faces.csv"), Path(work_directory, "out")
            csv_path.write_text("\n".join(["face", *rows]), encoding="utf-8")
            duration, peak_gib = measure_command(stage, csv_path, "-o", output, *options, check=False)
            completed_count = (output / NAME).read_text().count('"status": "done"')
        item_seconds = duration / completed_count
        click.echo(
            f"{completed_count} of {len(rows)}: {item_seconds:.2f} s each, "
            f"{item_seconds / unit_seconds:.1f} units, {peak_gib:.2f} GiB"
        )
    if is_large:
        with tempfile.TemporaryDirectory() as work_directory:
            _benchmark_resume(Path(work_directory))


if __name__ == "__main__":
    main()
