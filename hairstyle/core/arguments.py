"""Type checks for the arguments of the public API."""

import os
from collections.abc import Hashable
from numbers import Integral
from types import UnionType

from hairstyle.core.errors import SettingError


def check_type(name: str, value: object, expected: type | UnionType, description: str) -> None:
    """Raise a SettingError unless `value` is an `expected`, which the message calls `description`."""
    if not isinstance(value, expected):
        raise SettingError(f"{name} must be {description}, not {type(value).__name__}")


def check_path(name: str, value: object) -> None:
    check_type(name, value, str | os.PathLike, "a path")


def check_flag(name: str, value: object) -> None:
    """Rejects values such as "no", which would count as true."""
    if not (isinstance(value, Hashable) and value in (True, False, None)):
        raise SettingError(f"{name} must be True or False, not {type(value).__name__}")


def check_integer(name: str, value: object, minimum: int = 0) -> None:
    """NumPy's integers are accepted, and bools are not."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        found = value if isinstance(value, int | float) else type(value).__name__
        raise SettingError(f"{name} must be an integer of at least {minimum}, not {found}")
