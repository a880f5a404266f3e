"""The cache directory, checksums, and safe writes."""

import hashlib
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from hairstyle.core.errors import OutputError

PathLike = str | os.PathLike[str]
TEMPORARY_PREFIX = ".hairstyle-partial-"
PRIVATE_MODE, DEFAULT_MODE = 0o600, 0o666
CODE_SUFFIXES = (".safetensors", ".npy", ".npz")  # Of embeddings and latent codes.


def is_code_name(path: PathLike) -> bool:
    return Path(path).suffix.lower() in CODE_SUFFIXES


def get_cache_directory() -> Path:
    return Path(os.environ.get("HAIRSTYLE_CACHE") or platformdirs.user_cache_dir("hairstyle")).expanduser()


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_checksums(*settings: PathLike | None) -> list[str]:
    """The SHA-256 of each weights file at or under these paths. Settings that are not paths are skipped."""
    paths = [Path(setting) for setting in settings if setting]
    nested_paths = [
        x for path in paths for pattern in ("*.pth", "*.safetensors") for x in sorted(path.rglob(pattern))
    ]
    return [compute_sha256(path) for path in paths + nested_paths if path.is_file()]


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Raise an OSError from the block as an OutputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror or error}") from error


def _copy_permissions(source: Path, target: Path) -> None:
    """The group, mode and ACL. If the group cannot be set, the target's own group gets no access."""
    status = source.stat()
    try:
        if target.stat().st_gid != status.st_gid:
            os.chown(target, -1, status.st_gid)
    except PermissionError:
        target.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
    else:
        shutil.copystat(source, target)
        os.utime(target)


@contextmanager
def write_atomically(path: Path, new_file_mode: int = DEFAULT_MODE) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds.

    A replaced file keeps its permissions, and its new content is private until then.
    A new file gets `new_file_mode`, less the umask.
    """
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}")
    try:
        with translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.touch(PRIVATE_MODE if path.exists() else new_file_mode, exist_ok=False)
            yield temporary_path
            # FAT and some network file systems have no permissions to set.
            with suppress(FileNotFoundError, PermissionError):
                _copy_permissions(path, temporary_path)
            temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_private_file(content: bytes, path: Path) -> None:
    with write_atomically(path, PRIVATE_MODE) as temporary_path:
        temporary_path.write_bytes(content)


def check_writable(directory: Path) -> None:
    """Test the nearest existing ancestor, so that a failed run leaves no new directory."""
    with translate_write_errors(directory):
        absolute = directory.absolute()
        ancestor = next(path for path in (absolute, *absolute.parents) if path.exists())
        tempfile.TemporaryFile(dir=ancestor).close()


def reject_input_overwrite(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Raise an OutputError if an output is a directory, or is an input under any name or link."""

    def get_inode(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    input_inodes = {get_inode(path) for path in inputs if path.exists()}
    for path in outputs:
        if path.is_dir():
            raise OutputError(f"{path}: is a directory")
        # Resolved, since `new/../a.png` names an input even before `new` is created.
        if (resolved := path.resolve()).exists() and get_inode(resolved) in input_inodes:
            raise OutputError(f"{path}: is an input, and inputs are never overwritten")
