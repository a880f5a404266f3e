"""Errors that the user can correct. Each message is one line that names the file and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class HairstyleError(Exception):
    """The base of every error that this package raises for bad input."""


class PhotoError(HairstyleError):
    """A photo cannot be read."""


class TooLargeError(PhotoError):
    """A photo has more pixels than the limit."""


class NoFaceError(HairstyleError):
    """A photo has no face, none at the requested index, or one in profile."""


class NoHairError(HairstyleError):
    """A reference shows no hair to transfer."""


class WeightsError(HairstyleError):
    """A model is missing, damaged or of the wrong kind."""


class EmbeddingError(HairstyleError):
    """An embedding or codes are damaged, or were made with another generator."""


class OutputError(HairstyleError):
    """A result cannot be written to its output path."""


class OutOfMemoryError(HairstyleError, MemoryError):
    """An allocation failed, in main memory or on the device."""


class SettingError(HairstyleError, ValueError):
    """A setting or argument has an invalid type or value."""


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Raise an ImportError from the block as a SettingError that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise SettingError(f"{feature} needs more packages: pip install 'hairstyle[{extra}]'") from error
