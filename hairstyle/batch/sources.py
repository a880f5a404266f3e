"""Finding and reading files in a directory tree or a zip. Paths are strings, as there may be 70,000."""

import hashlib
import io
import os
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Self

from hairstyle.core.errors import PhotoError
from hairstyle.core.files import PathLike
from hairstyle.imaging.io import is_photo_name

MAX_BYTES = 1 << 30
SKIPPED_DIRECTORIES = ("__MACOSX", "CelebAMask-HQ-mask-anno")
type ErrorHandler = Callable[[str, PhotoError], None]  # Takes a directory's name within its tree.


def format_stamp(status: os.stat_result) -> str:
    """Size, mtime and ctime. The ctime changes even if a write restores the mtime."""
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


@lru_cache(4)
def _open_archive(path: str, stamp: str) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def _convert_read_error(location: str, error: Exception) -> PhotoError:
    if isinstance(error, FileNotFoundError):
        return PhotoError(f"{location}: no such file")
    return PhotoError(f"{location}: cannot be read: {getattr(error, 'strerror', None) or error}")


@dataclass(frozen=True, slots=True)
class File:
    name: str  # Relative to its tree, with forward slashes.
    path: str  # Absolute: of the file, or of the zip that contains it.
    stamp: str  # Starts with the size. Empty if `stat` fails.
    inode: tuple[int, int] | None = None
    member: str | None = None

    @classmethod
    def from_path(cls, path: PathLike, name: str | None = None) -> Self:
        path = os.path.abspath(path)
        name = name or os.path.basename(path) or "root"
        try:
            status = os.stat(path)
        except OSError, ValueError:
            return cls(name, path, "")
        return cls(name, path, format_stamp(status), (status.st_dev, status.st_ino))

    @property
    def location(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path

    @property
    def stem(self) -> str:
        return os.path.splitext(self.name.rpartition("/")[2])[0]

    def _open(self) -> IO[bytes]:
        if self.member is None:
            return open(self.path, "rb")
        return _open_archive(self.path, format_stamp(os.stat(self.path))).open(self.member)

    def read(self) -> tuple[io.BytesIO, str]:
        """Return the content and its SHA-256."""
        if self.stamp and int(self.stamp.partition("-")[0]) > MAX_BYTES:
            raise PhotoError(f"{self.location}: larger than the limit of 1 GiB")
        try:
            with self._open() as file:
                content = file.read()
        except Exception as error:  # A zip's decompressors share no narrower class.
            raise _convert_read_error(self.location, error) from error
        return io.BytesIO(content), hashlib.sha256(content).hexdigest()


def _is_skipped(name: str, skipped_names: tuple[str, ...] = ()) -> bool:
    return name.startswith(".") or name in skipped_names


def raise_error(name: str, error: PhotoError) -> None:
    raise error


def _walk_directory(
    root: str, skipped_names: tuple[str, ...], excluded: set[str], on_error: ErrorHandler
) -> Iterator[File]:
    def format_prefix(directory: str) -> str:
        return "" if directory == root else f"{Path(directory).relative_to(root).as_posix()}/"

    def report_error(error: OSError) -> None:
        if os.path.realpath(error.filename) not in visited:
            handler = raise_error if error.filename == root else on_error
            handler(format_prefix(error.filename), _convert_read_error(error.filename, error))

    visited = excluded - {os.path.realpath(root)}
    for directory, subdirectories, names in os.walk(root, onerror=report_error, followlinks=True):
        if (real_path := os.path.realpath(directory)) in visited:  # Also ends a symlink cycle.
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not _is_skipped(name, skipped_names))
        prefix = format_prefix(directory)
        for name in names:
            if is_photo_name(name) and not _is_skipped(name):
                yield File.from_path(os.path.join(directory, name), prefix + name)


def _list_archive(archive: File, skipped_names: tuple[str, ...]) -> Iterator[File]:
    try:
        members = _open_archive(archive.path, archive.stamp).infolist()
    except (OSError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise PhotoError(f"{archive.path}: not a readable zip: {error}") from error
    for member in {member.filename: member for member in members}.values():
        parts, stamp = split_safe_path(member.filename), f"{member.file_size}-{member.CRC}"
        if is_photo_name(member.filename) and not any(_is_skipped(part, skipped_names) for part in parts):
            yield File("/".join(parts), archive.path, stamp, archive.inode, member.filename)


def split_safe_path(name: str) -> list[str]:
    """Split a path, dropping the parts that would escape the directory that it is joined to."""
    parts = name.replace("\\", "/").split("/")
    return [part.replace(":", "_") for part in parts if part not in ("", ".", "..")]


def find_photos(
    source: PathLike,
    excluded: tuple[PathLike, ...] = (),
    skipped_names: tuple[str, ...] = SKIPPED_DIRECTORIES,
    on_error: ErrorHandler = raise_error,
) -> list[File]:
    """List one photo, or those in a directory tree or a zip, without hidden files and `excluded` directories.

    `on_error` is called for each unreadable subdirectory, and raises by default.
    """
    root = File.from_path(source)
    if not root.stamp:
        raise PhotoError(f"{source}: no such file")
    if os.path.isdir(root.path):
        files = _walk_directory(root.path, skipped_names, set(map(os.path.realpath, excluded)), on_error)
    else:
        files = _list_archive(root, skipped_names) if root.name.lower().endswith(".zip") else iter([root])
    if not (photos := sorted(files, key=lambda file: file.name)):
        raise PhotoError(f"{source}: contains no photos")
    return photos
