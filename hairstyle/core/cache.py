"""A disk cache of each photo's crop, parse and latent codes, keyed by content."""

import hashlib
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import diskcache
import numpy as np
from diskcache.core import DBNAME, MODE_BINARY
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.numpy import load, save

from hairstyle.core.errors import OutputError
from hairstyle.core.files import get_cache_directory
from hairstyle.core.weights import load_model_table

MAX_BYTES = 400_000_000  # About 150 photos.
CACHE_ERRORS = (OSError, OutputError, SafetensorError, diskcache.Timeout, sqlite3.Error)
Arrays = dict[str, np.ndarray]


class _BytesOnlyDisk(diskcache.Disk):
    """The default `Disk` unpickles any value whose database row is marked as a pickle."""

    def fetch(self, mode: int, filename: str, value: object, read: bool) -> bytes | None:
        return super().fetch(mode, filename, value, read) if mode == MODE_BINARY else None


def _get_directory() -> Path:
    return get_cache_directory() / "codes"


def clear() -> None:
    directory = _get_directory()
    try:
        with suppress(FileNotFoundError):
            shutil.rmtree(directory)
    except OSError as error:
        raise OutputError(f"{directory}: cannot be deleted: {error.strerror or error}") from error


@contextmanager
def _open_database() -> Iterator[diskcache.Cache]:
    """Entries are likenesses of people, so the directory is private, and unindexed files are deleted."""
    directory = _get_directory()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):
        if not (directory / DBNAME).exists():
            clear()
            directory.mkdir(0o700)
            (directory / DBNAME).touch()
    try:
        with diskcache.Cache(
            directory,
            timeout=5,
            disk=_BytesOnlyDisk,
            disk_min_file_size=0,  # Values stay out of the database, whose free pages keep deleted data.
            eviction_policy="least-recently-used",
            size_limit=MAX_BYTES,
        ) as database:
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            clear()
        raise


def compute_fingerprint(*inputs: object) -> str:
    """Hash the reprs of `inputs`, the package version and the models' checksums."""
    checksums = [model.sha256 for model in load_model_table().values()]
    return hashlib.sha256(repr((version("hairstyle"), checksums, inputs)).encode()).hexdigest()


@dataclass(frozen=True)
class Cache:
    """A key is the `compute_fingerprint` of an entry's inputs. Any failure is a cache miss."""

    enabled: bool

    def get(self, key: str) -> Arrays | None:
        if self.enabled:
            with suppress(*CACHE_ERRORS), _open_database() as database:
                if content := database.get(key):
                    return load(content)
        return None

    def put(self, key: str, arrays: Arrays) -> None:
        if self.enabled:
            with suppress(*CACHE_ERRORS), _open_database() as database:
                database.set(key, save({name: np.ascontiguousarray(x) for name, x in arrays.items()}))
                database.cull()  # `set` evicts at most ten entries.
