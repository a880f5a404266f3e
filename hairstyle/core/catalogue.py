"""The built-in styles: their index, search, and lookup by name."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hairstyle.core.errors import PhotoError
from hairstyle.core.files import PathLike
from hairstyle.core.names import format_suggestions, split_words

STYLE_DIRECTORY = Path(__file__).with_name("styles")
SEARCH_SYNONYMS = {"bangs": "fringe", "curls": "curly", "waves": "wavy", "coils": "coily", "silver": "grey"}


@dataclass(frozen=True)
class BuiltInStyle:
    id: str
    name: str
    length: str
    texture: str
    colour_name: str
    colour: str  # The hair's mean, as a hex code.
    beard: bool = False  # Whether it can serve as the `beard` control's reference.

    @property
    def path(self) -> Path:
        return STYLE_DIRECTORY / f"{self.id}.jpg"


def format_style_id(name: str) -> str:
    return "-".join(split_words(name))


@cache
def load_built_in_styles() -> dict[str, BuiltInStyle]:
    """By id, in the gallery's order."""
    rows = json.loads((STYLE_DIRECTORY / "styles.json").read_text(encoding="utf-8"))
    return {row["id"]: BuiltInStyle(**row) for row in rows}


def search_styles(query: Iterable[str]) -> list[BuiltInStyle]:
    """The styles in which every word of `query` starts a word of the id, length, texture or colour name."""

    def matches_word(style: BuiltInStyle, word: str) -> bool:
        labels = split_words(f"{style.id} {style.length} {style.texture} {style.colour_name}")
        return any(label.startswith((word, SEARCH_SYNONYMS.get(word, word))) for label in labels)

    words = split_words(" ".join(query))
    return [x for x in load_built_in_styles().values() if all(matches_word(x, word) for word in words)]


def resolve_reference(reference: PathLike, directory: PathLike = "") -> PathLike:
    """The image path of the style that `reference` names, or else `reference` itself.

    Only a bare name, with no dot or slash, that does not exist in `directory` can name a style.
    If it names none, this raises a PhotoError.
    """
    name = os.fsdecode(reference)
    if not re.fullmatch(r"[\w -]+", name) or os.path.lexists(Path(directory, name)):
        return reference
    styles = load_built_in_styles()
    if style := styles.get(format_style_id(name)):
        return style.path
    suggestions = format_suggestions(name, styles)
    raise PhotoError(f"{name}: no such file or built-in style{suggestions}; `hairstyle styles` lists them")
