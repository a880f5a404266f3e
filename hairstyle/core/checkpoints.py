"""Loading checkpoints from untrusted files, without executing their code."""

import argparse
import pickle
import sys
from collections import OrderedDict
from http.client import HTTPException
from io import BufferedReader
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from hairstyle.core.errors import WeightsError
from hairstyle.core.weights import create_download_error

ZIP_SIGNATURE = b"PK\x03\x04"
LEGACY_SIGNATURE = (0x1950A86A20F9469CFC6C, 1001)  # The magic number and the format version.
STORAGE_DTYPES = {
    "BFloat16Storage": torch.bfloat16,
    "BoolStorage": torch.bool,
    "ByteStorage": torch.uint8,
    "CharStorage": torch.int8,
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
    "ShortStorage": torch.int16,
}


class _LegacyUnpickler(pickle.Unpickler):
    """Builds only containers and tensors. Each storage is a 1-D tensor, allocated here and filled later."""

    def __init__(self, file: BufferedReader, storages: dict[str, Tensor]) -> None:
        super().__init__(file, encoding="utf-8")  # For strings written by Python 2.
        self.storages = storages

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on these results, so each one is immutable or a new object.
        match module, name:
            case "torch" | "torch.cuda", _ if name in STORAGE_DTYPES:
                return STORAGE_DTYPES[name]
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                # as_strided checks the bounds.
                return lambda storage, offset, size, stride, *_: torch.as_strided(
                    storage, size, stride, offset
                )
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "collections", "OrderedDict":
                return OrderedDict
            case "collections", "Counter":  # In the state of a learning-rate scheduler.
                return dict
            case "torch", "Size":
                return tuple
            case "__builtin__" | "builtins", "set":
                return set
            case "argparse", "Namespace":
                return SimpleNamespace
        raise pickle.UnpicklingError(f"{module}.{name} is not allowed")

    def persistent_load(self, identifier: Any) -> Tensor:
        match identifier:
            case "storage", torch.dtype() as dtype, str(key), _, int(element_count), None:
                if key not in self.storages:
                    # NumPy's memory cannot be resized, and is not committed until it is written.
                    memory = np.zeros(element_count, f"i{dtype.itemsize}")
                    self.storages[key] = torch.from_numpy(memory).view(dtype)
                return self.storages[key].detach()
        raise pickle.UnpicklingError("a persistent id is not a storage")


def _read_legacy_checkpoint(file: BufferedReader) -> Any:
    """Read the pre-1.6 format, which `torch.load` rejects under `weights_only=True`.

    It is five pickles (magic number, version, system information, content, storage keys), then
    each storage as an int64 element count and little-endian data.
    """
    storages: dict[str, Tensor] = {}

    def read_pickle() -> Any:
        return _LegacyUnpickler(file, storages).load()

    if (read_pickle(), read_pickle()) != LEGACY_SIGNATURE:
        raise ValueError("the magic number or the format version is wrong")
    _, content, keys = read_pickle(), read_pickle(), read_pickle()
    if sorted(keys) != sorted(storages):
        raise ValueError("the storage keys do not match the tensors")
    for key in keys:
        storage, element_count = storages[key], int.from_bytes(file.read(8), "little")
        if element_count != len(storage):
            raise ValueError(f"storage {key} has {element_count} elements, expected {len(storage)}")
        if element_count and file.readinto(storage.view(torch.uint8).numpy()) != storage.nbytes:
            raise EOFError(f"storage {key} is truncated")
    return content


def load_checkpoint(path: Path) -> Any:
    """Load a .safetensors file, or a file written by `torch.save` since PyTorch 0.4, onto the CPU."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".safetensors":
                return load_file(path)
            if not file.peek().startswith(ZIP_SIGNATURE):
                return _read_legacy_checkpoint(file)
            # StyleGAN2's training script stores its options as a Namespace, which holds only values.
            with torch.serialization.safe_globals([argparse.Namespace]):
                return torch.load(file, "cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise WeightsError(f"{path}: cannot be read: {error.strerror}") from error
    except pickle.UnpicklingError as error:
        raise WeightsError(f"{path}: damaged, or holds more than weights, so it was not loaded") from error
    except Exception as error:  # A damaged file can raise almost any exception.
        raise WeightsError(f"{path}: damaged, or not a PyTorch checkpoint") from error


def download_checkpoint(name: str, url: str) -> Path:
    """The file of `url` in torch.hub's cache, where the package that owns it also keeps it."""
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), progress=sys.stderr.isatty())
        except (OSError, HTTPException) as error:
            raise create_download_error(name, error, url, path) from error
    return path
