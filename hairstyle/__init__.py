"""Hairstyle transfer that returns the whole photo."""

from importlib import import_module
from typing import TYPE_CHECKING

from hairstyle.core.errors import (
    EmbeddingError,
    HairstyleError,
    NoFaceError,
    NoHairError,
    OutOfMemoryError,
    OutputError,
    PhotoError,
    SettingError,
    TooLargeError,
    WeightsError,
)

if TYPE_CHECKING:
    from hairstyle.compositing.result import Result
    from hairstyle.core.progress import Progress
    from hairstyle.generators.loading import load_generator
    from hairstyle.inversion.codes import Codes
    from hairstyle.inversion.embedding import Embedding
    from hairstyle.inversion.sources import Source
    from hairstyle.parsing.head import Head
    from hairstyle.parsing.locations import FaceLocation
    from hairstyle.stylist import Stylist

__all__ = [
    "Codes",
    "Embedding",
    "EmbeddingError",
    "FaceLocation",
    "HairstyleError",
    "Head",
    "NoFaceError",
    "NoHairError",
    "OutOfMemoryError",
    "OutputError",
    "PhotoError",
    "Progress",
    "Result",
    "SettingError",
    "Source",
    "Stylist",
    "TooLargeError",
    "WeightsError",
    "load_generator",
]

# These import PyTorch, which takes seconds that `hairstyle --help` should not.
_LAZY = {
    "Codes": "inversion.codes",
    "Embedding": "inversion.embedding",
    "FaceLocation": "parsing.locations",
    "Head": "parsing.head",
    "Progress": "core.progress",
    "Result": "compositing.result",
    "Source": "inversion.sources",
    "Stylist": "stylist",
    "load_generator": "generators.loading",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
