"""The controls of one transfer, validated before any photo is read."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

from hairstyle.core.arguments import check_flag, check_integer, check_type
from hairstyle.core.errors import SettingError
from hairstyle.fitting.colour_names import is_own_colour, parse_colour
from hairstyle.fitting.length_names import parse_length

if TYPE_CHECKING:
    from hairstyle.imaging.io import PhotoSource
    from hairstyle.inversion.sources import Source

Strokes = Sequence[Sequence[Sequence[float]]]  # Lines of (x, y) in the face photo's pixels.
REFERENCES = ("hair", "shape", "structure", "appearance", "fringe", "beard")
NO_BEARD = "none"  # The value of `beard` that removes one. It takes precedence over a file of that name.
ACCENTS = ("highlights", "ends", "roots")  # Colours for parts of the hair; a later one covers an earlier one.
MAX_STROKE_POINTS = 20_000


def select_keywords(values: Mapping[str, object]) -> dict[str, str]:
    """By role: the REFERENCES in `values` that are keywords, in their canonical spelling."""
    return {role: NO_BEARD for role, value in values.items() if is_keyword(role, value)}


def is_keyword(role: str, value: object) -> bool:
    """Whether the value of the reference control `role` is a keyword, which names no photo."""
    return role == "beard" and isinstance(value, str | os.PathLike) and os.fspath(value).lower() == NO_BEARD


def select_photos[T](values: Mapping[str, T | None]) -> dict[str, T]:
    """By role: the REFERENCES in `values` that name a photo."""
    return {
        role: value
        for role in REFERENCES
        if (value := values.get(role)) is not None and not is_keyword(role, value)
    }


def normalise_strokes(strokes: Strokes) -> Strokes:
    """Validated, as lists of float pairs. The lines may be arrays or iterators."""
    try:
        if isinstance(strokes, str | bytes | dict):
            raise TypeError
        # Unlike `float`, the addition rejects strings.
        lines = [[(float(x + 0.0), float(y + 0.0)) for x, y in line] for line in strokes]
    except TypeError, ValueError, OverflowError:
        raise SettingError("strokes must be a list of lines, each a list of [x, y] points") from None
    distances = [math.hypot(*point) for line in lines for point in line]
    if len(distances) > MAX_STROKE_POINTS:
        raise SettingError(f"strokes may have up to {MAX_STROKE_POINTS} points, not {len(distances)}")
    if not all(distance < 1e6 for distance in distances):
        raise SettingError("strokes must be finite positions in the face photo's pixels, below 1,000,000")
    return lines


@dataclass(frozen=True, eq=False)
class Controls:
    """`hair` sets shape, structure and appearance, and the others override it. The rest stays unchanged.

    Photos are only tested against None here. Their types are checked when they are read.
    """

    hair: Source | None = None
    shape: Source | None = None
    structure: Source | None = None
    appearance: Source | None = None
    color: str | None = None
    mask: PhotoSource | None = None
    strokes: Strokes | None = None
    bald: bool = False
    strength: float = 1
    face_index: int | None = None
    hair_index: int | None = None
    seed: int = 0
    composite: bool = True
    roots: str | None = None
    ends: str | None = None
    highlights: str | None = None
    length: str | None = None
    fringe: Source | None = None
    beard: Source | None = None

    def __post_init__(self) -> None:
        if self.strokes is not None:
            object.__setattr__(self, "strokes", normalise_strokes(self.strokes))
        self._check_values()
        self._check_combination()

    def _check_values(self) -> None:
        check_flag("bald", self.bald)
        check_flag("composite", self.composite)
        check_type("strength", self.strength, Real, "a number from 0 to 1")
        if not 0 <= self.strength <= 1:
            raise SettingError(f"strength must be from 0 to 1, not {self.strength}")
        check_integer("seed", self.seed)
        for name in ("face_index", "hair_index"):
            if (index := getattr(self, name)) is not None:
                check_integer(name, index)
        for name in ("color", *ACCENTS):
            if (colour := getattr(self, name)) is not None:
                parse_colour(colour, name)
        if self.length is not None:
            parse_length(self.length)

    @property
    def hair_controls(self) -> list[str]:
        """The names of the given controls that need hair on the head."""
        names = (*REFERENCES, "color", *ACCENTS, "mask", "length")
        given = [name for name in names if name != "beard" and getattr(self, name) is not None]
        return [*given, "strokes"] if self.strokes else given

    def _check_combination(self) -> None:
        given = self.hair_controls if self.beard is None else [*self.hair_controls, "beard"]
        if not (given or self.bald):
            raise SettingError("nothing to change: give a hair photo, or another control such as a color")
        if not self.bald and all(x in ("color", *ACCENTS) and is_own_colour(getattr(self, x)) for x in given):
            raise SettingError(f"nothing to change: {given[0]} 'own' needs a hair photo or another control")
        if self.bald and self.hair_controls:
            raise SettingError(f"bald leaves no hair for {self.hair_controls[0]} to set; give only one")
        for first, second, attribute in (
            ("appearance", "color", "colour"),
            ("shape", "mask", "shape"),
            ("mask", "length", "length"),
        ):
            if first in given and second in given:
                raise SettingError(f"{first} and {second} both set the hair's {attribute}; give only one")
        if self.hair_index is not None and self.hair is None:
            raise SettingError("a hair index selects a face in the hair photo, but no hair photo is given")


def list_sheet_colours(
    has_references: bool, colors: Iterable[str], controls: dict[str, Any]
) -> list[str | None]:
    """The `color` of each column of a sheet, each validated together with the other `controls`."""
    if isinstance(colors, str) or not isinstance(colors, Iterable):
        raise SettingError(f"colors must be a list of colours, not {type(colors).__name__}")
    colours: list[str | None] = list(colors)
    if colours and controls.get("color") is not None:
        raise SettingError("color and colors both set the hair's colour; give only one")
    colours = colours or [controls.get("color")]
    if not has_references and colours == [None] and not any(map(controls.get, ACCENTS)):
        raise SettingError("nothing to change: a sheet needs references or colors")
    arguments: dict[str, Any] = {
        name: x for name, x in controls.items() if name in Controls.__dataclass_fields__
    }
    for colour in colours:
        arguments |= {"hair": "placeholder" if has_references else None, "color": colour}
        Controls(**arguments)
    return colours
