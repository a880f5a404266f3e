"""Moving a worker's staged files into the output directory, and recording them in the manifest."""

import errno
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from hairstyle.batch.manifest import Entry, Manifest, Record, build_entry, list_written_files
from hairstyle.batch.resume import check_replaceable, stat_output
from hairstyle.core.errors import OutputError
from hairstyle.core.files import write_atomically

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_disk_full(error: BaseException) -> bool:
    return getattr(error.__cause__, "errno", None) in DISK_FULL


def _move_files(staged: dict[str, Entry], directory: Path) -> dict[str, Entry]:
    # No file is replaced until all of the item's files are in their target directory.
    with ExitStack() as stack:
        for name, entry in staged.items():
            shutil.move(entry["file"], stack.enter_context(write_atomically(directory / name)))
    return {name: build_entry(stat_output(directory, name), x["sha256"]) for name, x in staged.items()}


def commit_result(manifest: Manifest, record: Record, overwrite: bool) -> Record:
    """Move the files in `record["outputs"]` to their names, and append and return the final record.

    Earlier files that are not replaced stay, and are listed under `retained`.
    """
    directory, previous, staged = manifest.path.parent, manifest.get(record["name"]), record["outputs"]
    written = list_written_files(previous)
    retained = {name: entries for name, entries in written.items() if os.path.lexists(directory / name)}
    try:
        for name in staged:  # Again, because a run can last days.
            check_replaceable(stat_output(directory, name), previous, overwrite)
        if staged:
            # Write-ahead: after a kill during the move, the next run recognises both old and new contents.
            retained |= {name: [*retained.get(name, ()), entry] for name, entry in staged.items()}
            manifest.append_record(record | {"status": "pending", "outputs": {}, "retained": retained})
        record = record | {"outputs": _move_files(staged, directory)}
    except OutputError as error:
        if is_disk_full(error):
            raise
        record = record | {"status": "failed", "error": str(error), "outputs": {}}
    retained = {name: entries for name, entries in retained.items() if name not in record["outputs"]}
    return manifest.append_record(record | {"retained": retained})
