"""The manifest file: one JSON line for each item, from which a run resumes."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hairstyle.batch.sources import File
from hairstyle.core.errors import OutputError, PhotoError
from hairstyle.core.files import translate_write_errors, write_atomically

FORMAT, VERSION = "hairstyle-manifest", 2
READABLE_VERSIONS = (1, VERSION)  # Version 1 lacks `retained` and the status "pending".
NAME = "manifest.jsonl"
LINE_PREFIX = json.dumps({"format": FORMAT}).removesuffix("}").encode()
type Record = dict[str, Any]
type Entry = dict[str, Any]  # One file: "file", "stamp" and "sha256".


def build_entry(file: File, checksum: str | None) -> Entry:
    return {"file": file.location, "stamp": file.stamp, "sha256": checksum}


def matches_entry(file: File, entry: Entry) -> bool:
    """Whether `file` has the recorded content. It is read only if its path or stamp differs."""
    with suppress(PhotoError):
        is_untouched = (file.location, file.stamp) == (entry.get("file"), entry.get("stamp"))
        return is_untouched or file.read()[1] == entry.get("sha256")
    return False


def list_written_files(record: Record) -> dict[str, list[Entry]]:
    """For each file name that the item has written, the contents that it may have."""
    written = {}
    with suppress(TypeError, AttributeError, ValueError):  # An edited line proves no ownership.
        written = {name: list(map(dict, entries)) for name, entries in record.get("retained", {}).items()}
        written |= {name: [dict(entry)] for name, entry in record.get("outputs", {}).items()}
    return written


def build_overwrite_error(path: Path | str, reason: str) -> OutputError:
    return OutputError(f"{path}: {reason}, and would be overwritten; move it, or pass --overwrite")


def _is_truncated(line: bytes) -> bool:
    """Whether this is the last line of an append that a full disk or a power failure interrupted."""
    return not line.endswith(b"\n") and LINE_PREFIX.startswith(line.rstrip(b"\0")[: len(LINE_PREFIX)])


class Manifest:
    """Lines are appended as items finish, so a killed run loses none. An item's last line is current."""

    def __init__(self, directory: Path, discard_foreign: bool = False) -> None:
        """A line that is not a manifest record raises OutputError, unless `discard_foreign` is set."""
        self.path = directory / NAME
        self.lines: dict[str, bytes] = {}  # As parsed records they would take ten times the memory.
        with translate_write_errors(self.path), suppress(FileNotFoundError), self.path.open("rb") as file:
            for line_number, line in enumerate(file, 1):
                if (problem := self._load_line(line)) and not discard_foreign:
                    raise build_overwrite_error(self.path, f"line {line_number} {problem}")

    def _load_line(self, line: bytes) -> str | None:
        """Store a valid line, or return the reason that it is invalid."""
        try:
            record = json.loads(line)
        except ValueError, RecursionError:
            if line.isspace() or _is_truncated(line):
                return None
            record = None
        match record:
            case {"format": format_name, "version": version, "name": str(name)} if format_name == FORMAT:
                if version not in READABLE_VERSIONS:
                    return f"has format version {version}, which needs a newer hairstyle"
                self.lines[name] = line.strip()
                return None
        return "is not a hairstyle manifest record"

    def get(self, name: str) -> Record:
        return json.loads(self.lines.get(name, "{}"))

    def __iter__(self) -> Iterator[Record]:
        return map(self.get, sorted(self.lines))

    def is_result(self, name: str, file: File) -> bool:
        """Whether `file`, at the relative path `name`, is an unchanged result or one whose photo exists."""
        record = self.get(os.path.splitext(name)[0])
        if not (entries := list_written_files(record).get(name)):
            return False
        with suppress(KeyError, TypeError):
            if os.path.exists(record["inputs"]["face"]["file"]):
                return True
        return any(matches_entry(file, entry) for entry in entries)

    def update_record(self, record: Record) -> Record:
        """Replace an item's line in memory, for `compact` to write. Return the record as stored."""
        header: Record = {"format": FORMAT, "version": VERSION}
        record = header | record | header  # First in the line, and overriding a version 1 record's.
        record.setdefault("retained", {})
        self.lines[record["name"]] = json.dumps(record).encode()
        return record

    def append_record(self, record: Record) -> Record:
        record = self.update_record(record)
        with translate_write_errors(self.path), self.path.open("ab") as file:
            file.write(self.lines[record["name"]] + b"\n")
        return record

    def compact(self) -> None:
        """Rewrite the file with one complete line for each item."""
        if self.lines or self.path.exists():
            with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
                file.writelines(self.lines[name] + b"\n" for name in sorted(self.lines))
