"""The pairs to evaluate, and their transfers. Planning and running are the batch's."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hairstyle.batch.engine import Engine
from hairstyle.batch.manifest import Manifest
from hairstyle.batch.pairs import SUFFIXES
from hairstyle.batch.plan import Item, plan_items, plan_random_pairs
from hairstyle.batch.runner import run_items
from hairstyle.batch.sources import File, find_photos
from hairstyle.batch.task import Task
from hairstyle.core.files import PathLike
from hairstyle.imaging.io import Photo, read_photo

TRUTH_COLUMN, RESULT_COLUMN = "truth", "result"


@dataclass(frozen=True)
class Dataset:
    items: list[Item]
    real_photos: list[File]  # Of other people, for the set distances.
    truths: dict[str, Path]  # The true results, by item name.


@dataclass(frozen=True)
class Results:
    """One method's output. Each item's name is a key of either `files` or `errors`."""

    files: dict[str, File]
    errors: dict[str, str]
    settings: dict[str, Any]  # For the report.
    seconds: dict[str, float] = field(default_factory=dict)


def read_file(file: File) -> Photo:
    return read_photo(file.read()[0], file.location)


def get_cell(item: Item, column: str) -> str:
    """The item's cell under `column`, whatever the header's case; empty if there is none."""
    return next((cell for name, cell in item.columns.items() if name.lower() == column), "")


def get_path_cell(item: Item, column: str) -> str:
    return get_cell(item, column).replace("\\", "/")


def load_dataset(
    source: Path, output_directory: Path, real: PathLike | None, labels: PathLike | None, seed: int
) -> Dataset:
    """From a list of pairs, or from a directory of photos.

    A directory's first half is paired at random, and its second half is the real photos.
    With `real`, all of it is paired.
    """
    real_photos = find_photos(real, (output_directory,)) if real else []
    items = plan_items(source, output_directory, {}, labels=labels)
    if source.suffix.lower() in SUFFIXES:
        truths = {x.name: source.parent / cell for x in items if (cell := get_path_cell(x, TRUTH_COLUMN))}
        return Dataset(items, real_photos, truths)
    photos = [item.photos["face"] for item in items]
    label_files = {item.photos["face"]: item.labels.get("face", {}) for item in items}
    pair_count = len(photos) if real_photos else len(photos) // 2
    items = [
        replace(item, labels={role: label_files[file] for role, file in item.photos.items()})
        for item in plan_random_pairs(photos[:pair_count], seed)
    ]
    return Dataset(items, real_photos or photos[pair_count:], {})


def run_transfers(
    items: list[Item], options: dict[str, Any], directory: Path, progress: bool, overwrite: bool
) -> Results:
    """Transfer into `directory` as a resumable batch. `options` are those of a Task."""
    task = Task("transfer", options)
    errors = run_items(task, items, directory, Engine(), progress, overwrite=overwrite).failed
    manifest, names = Manifest(directory), [item.name for item in items if item.name not in errors]
    return Results(
        {name: File.from_path(directory / f"{name}.png") for name in names},
        errors,
        task.settings,
        {name: sum(manifest.get(name)["seconds"].values()) for name in names},
    )
