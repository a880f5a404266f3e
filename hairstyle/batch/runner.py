"""Running a batch: plan, resume, compute and record."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from hairstyle.batch.commit import commit_result
from hairstyle.batch.engine import Engine
from hairstyle.batch.gallery import check_gallery_replaceable, write_gallery
from hairstyle.batch.manifest import NAME, Manifest, Record
from hairstyle.batch.plan import Item, attach_mask, plan_items
from hairstyle.batch.resume import reject_input_overwrite, select_pending_items
from hairstyle.batch.task import Task
from hairstyle.core.errors import OutputError, PhotoError, SettingError
from hairstyle.core.files import TEMPORARY_PREFIX, PathLike, check_writable, translate_write_errors
from hairstyle.fitting.controls import REFERENCES, select_keywords, select_photos
from hairstyle.parsing.labels import DEFAULT_LABEL_ORDER

log = logging.getLogger(__name__)
# These are truncated and deleted, so they have names that no other program uses.
LOCK_NAME, WORK_DIRECTORY_NAME = ".hairstyle-lock", ".hairstyle-work"


@dataclass(frozen=True)
class Report:
    done: int  # In this run.
    reused: int  # From earlier runs.
    failed: dict[str, str]  # Each error, by the name of the item or of the unreadable directory.
    manifest: Path


@contextmanager
def _lock_directory(directory: Path) -> Iterator[Path]:
    """Exclude other runs from `directory`, and yield an empty, private work directory in it."""
    work_directory = directory / WORK_DIRECTORY_NAME
    with ExitStack() as stack:
        with translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(directory / LOCK_NAME, timeout=0))
            except Timeout:
                raise OutputError(f"{directory}: another run is writing to it") from None
            shutil.rmtree(work_directory, ignore_errors=True)  # A killed run's files may be stale.
            work_directory.mkdir(0o700, exist_ok=True)
        stack.callback(shutil.rmtree, work_directory, ignore_errors=True)
        yield work_directory


def _remove_partial_files(items: list[Item], directory: Path) -> None:
    for parent in {os.path.dirname(item.name) for item in items} | {""}:
        for path in (directory / parent).glob(f"{TEMPORARY_PREFIX}*"):
            path.unlink()


def run_items(
    task: Task,
    items: list[Item],
    output_directory: Path,
    engine: Engine,
    progress: bool = False,
    on_record: Callable[[Record], None] = lambda record: None,
    overwrite: bool = False,
) -> Report:
    """Compute the items that the manifest in `output_directory` does not show as done."""
    invalid = {item.name: error for item in items if (error := task.find_item_error(item))}
    if len(invalid) == len(items):
        raise SettingError(invalid[items[0].name])
    check_writable(output_directory)
    directory, failed = output_directory.resolve(), {}
    reject_input_overwrite(task, items, directory)
    with _lock_directory(directory) as work_directory:
        manifest = Manifest(directory, discard_foreign=overwrite)
        check_gallery_replaceable(directory, overwrite)
        pending = select_pending_items(task, items, manifest, overwrite)
        manifest.compact()
        _remove_partial_files(pending, directory)
        if reused := len(items) - len(pending):
            log.info("%d of %d are already done", reused, len(items))

        def finish_item(record: Record) -> None:
            record = commit_result(manifest, record, overwrite)
            if record["error"]:
                failed[record["name"]] = record["error"]
            on_record(record)
            bar.update()

        disable = None if progress and len(pending) > 1 else True
        with tqdm(
            total=len(items), initial=reused, unit="photo", leave=False, smoothing=0.05, disable=disable
        ) as bar:
            try:
                for item in (item for item in pending if item.name in invalid):
                    finish_item(task.build_record(item, f"{item.location}: {invalid[item.name]}"))
                if valid := [item for item in pending if item.name not in invalid]:
                    engine.process_items(task, valid, work_directory, finish_item)
            except BaseException:
                with suppress(OutputError):
                    manifest.compact()
                    write_gallery(manifest, overwrite)
                raise
        if pending:
            manifest.compact()
        write_gallery(manifest, overwrite)
    return Report(len(pending) - len(failed), reused, failed, output_directory / NAME)


def run(
    stage: str,
    source: PathLike,
    output: PathLike,
    *,
    pairing: str = "all",
    mask: PathLike | None = None,
    labels: PathLike | None = None,
    label_order: str = DEFAULT_LABEL_ORDER,
    overwrite: bool = False,
    engine: str = "local",
    batch_size: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = False,
    on_record: Callable[[Record], None] = lambda record: None,
    **options: Any,
) -> Report:
    """Run "crop", "segment", "embed", "align" or "transfer" over a photo, a directory, a zip or a list.

    `options` are references (paths), the other controls of `Stylist.transfer`, and a Stylist's settings.
    `overwrite` allows replacing files in `output` that the batch did not write, or that were edited.
    """
    references, keywords = select_photos(options), select_keywords(options)
    options = {name: x for name, x in options.items() if name not in REFERENCES} | keywords
    task = Task(stage, options | {"label_order": label_order}, tuple(references))
    selected_engine = Engine(engine, batch_size, workers, address)
    if labels is None and label_order != DEFAULT_LABEL_ORDER:
        raise SettingError(f"--label-order {label_order} needs --labels")
    unreadable: dict[str, str] = {}

    def report_directory(name: str, error: PhotoError) -> None:
        log.error("Error: %s", error)
        unreadable[name] = str(error)

    seed, directory = task.controls["seed"], Path(output)
    items = plan_items(
        source, directory, references, pairing, seed, labels, task.control_names, report_directory
    )
    if mask is not None:
        items = attach_mask(items, mask, task.control_names)
    report = run_items(task, items, directory, selected_engine, progress, on_record, overwrite)
    return replace(report, failed=unreadable | report.failed)
