"""Comparing a plan with the output directory: what is done, and what may be replaced."""

import os
from contextlib import suppress
from pathlib import Path

from hairstyle.batch.manifest import (
    Manifest,
    Record,
    build_entry,
    build_overwrite_error,
    list_written_files,
    matches_entry,
)
from hairstyle.batch.plan import Item
from hairstyle.batch.sources import File
from hairstyle.batch.task import Task
from hairstyle.core.errors import OutputError


def stat_output(directory: Path, name: str) -> File:
    return File.from_path(f"{directory}/{name}", name)


def reject_input_overwrite(task: Task, items: list[Item], directory: Path) -> None:
    inodes = {file.inode for item in items for file in item.input_files.values() if file.inode}
    for name in (name for item in items for name in task.list_output_names(item)):
        if (file := stat_output(directory, name)).inode in inodes:
            raise OutputError(f"{file.path}: is an input, and inputs are never overwritten")


def check_replaceable(file: File, record: Record, overwrite: bool) -> None:
    """Raise OutputError if `file` exists and is not what `record` says was written there."""
    if not (file.stamp or os.path.islink(file.path)):
        return
    if os.path.isdir(file.path):
        raise OutputError(f"{file.path}: is a directory")
    entries = list_written_files(record).get(file.name, [])
    if not (overwrite or any(matches_entry(file, entry) for entry in entries)):
        reason = "has changed since it was written" if entries else "was not written by this batch"
        raise build_overwrite_error(file.path, reason)


def _reuse_result(manifest: Manifest, record: Record, item: Item, outputs: list[File]) -> bool:
    """Whether the inputs and outputs are as recorded. If so, refresh the record's stamps and columns."""
    inputs = item.input_files
    with suppress(KeyError, TypeError, AttributeError):  # The line has been edited.
        if record["inputs"].keys() != inputs.keys():
            return False
        pairs = [(file, record["inputs"][role]) for role, file in inputs.items()]
        pairs += [(file, record["outputs"][file.name]) for file in outputs]
        if not all(matches_entry(*pair) for pair in pairs):
            return False
        if record["columns"] != item.columns or any(file.stamp != entry["stamp"] for file, entry in pairs):
            for file, entry in pairs:
                entry |= build_entry(file, entry["sha256"])
            manifest.update_record(record | {"columns": item.columns})
        return True
    return False


def select_pending_items(task: Task, items: list[Item], manifest: Manifest, overwrite: bool) -> list[Item]:
    """List the items to compute. Raise OutputError if one would replace a foreign or edited file."""
    pending, directory = [], manifest.path.parent
    for item in items:
        record = manifest.get(item.name)
        outputs = [stat_output(directory, name) for name in task.list_output_names(item)]
        is_current = record.get("status") == "done" and task.matches_settings(item, record.get("settings"))
        if not (is_current and _reuse_result(manifest, record, item, outputs)):
            for file in outputs:
                check_replaceable(file, record, overwrite)
            pending.append(item)
    return pending
