"""Reading the photos that a command is given."""

from pathlib import Path
from typing import Any

from hairstyle.core.catalogue import resolve_reference
from hairstyle.core.files import is_code_name
from hairstyle.runtime import pause_garbage_collection


def read_input(path: Path) -> Any:
    """Read eagerly, to reject an invalid photo before the PyTorch import, which only codes need."""
    from hairstyle.imaging.io import read_photo

    if not is_code_name(path):
        return read_photo(resolve_reference(path))
    with pause_garbage_collection():
        from hairstyle.inversion.sources import load_latent_source

    return load_latent_source(path)
