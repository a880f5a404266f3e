"""The controls as table columns, derived from the fields of `Controls`."""

import re
from annotationlib import Format, get_annotations
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from hairstyle.fitting.controls import REFERENCES, Controls

ROLES = ("face", *REFERENCES)
# As text, because evaluating the annotations would import PyTorch.
_TYPES = get_annotations(Controls, format=Format.STRING)
# Controls whose cell is a path, other than the references.
FILE_CONTROLS = tuple(x for x in _TYPES if x not in REFERENCES and re.search("Source|Strokes", _TYPES[x]))
SCALAR_DEFAULTS = {x.name: x.default for x in fields(Controls) if x.name not in ROLES + FILE_CONTROLS}
COLUMNS = (*ROLES, *FILE_CONTROLS, *SCALAR_DEFAULTS)


def normalise_column_name(header_cell: str) -> str:
    """Map a spelling such as "Face index" or "--colour" to its name in COLUMNS. Return others unchanged."""
    name = re.sub(r"[\s_-]+", "_", header_cell.lower()).strip("_").replace("colour", "color")
    return name if name in COLUMNS else header_cell


def _parse_float(cell: str) -> float:
    # No control reaches 1,000, so a comma is a decimal separator.
    return float(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)


def _parse_integer(cell: str) -> int:
    return int(cell.removesuffix(".0"))  # pandas writes an integer column with empty cells as floats.


_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "bool": (click.BOOL, "true or false"),
    "float": (_parse_float, "a number"),
    "int": (_parse_integer, "an integer"),
}


def parse_control_cell(name: str, cell: str) -> Any:
    """Convert `cell` to the type of the scalar control `name`, or raise ValueError."""
    parse, expected = _PARSERS.get(_TYPES[name].removesuffix(" | None"), (str, "text"))
    try:
        return parse(cell)
    except ValueError, click.BadParameter:
        raise ValueError(f"{name} must be {expected}, but is {cell!r}") from None
