"""The comparison sheet: one face in close-up, with each reference's cut in each colour."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from hairstyle.compositing.result import Result
from hairstyle.core.errors import (
    EmbeddingError,
    HairstyleError,
    NoFaceError,
    NoHairError,
    PhotoError,
    SettingError,
)
from hairstyle.fitting.controls import list_sheet_colours
from hairstyle.imaging.sheet import build_contact_sheet
from hairstyle.inversion.codes import UNNAMED_CODES, Codes
from hairstyle.inversion.embedding import Embedding
from hairstyle.inversion.sources import Source, read_source
from hairstyle.parsing.head import Head

log = logging.getLogger(__name__)
TILE_SIZE = 512
CLOSE_UP_CENTRE, CLOSE_UP_SIDE = 0.5 + 0.58j, 1.5  # In FFHQ crop units: from above the hair to the chest.
REFERENCE_ERRORS = (PhotoError, NoFaceError, NoHairError, EmbeddingError)
type Tile = tuple[str, Image.Image]
type ErrorCallback = Callable[[HairstyleError], None]


def crop_close_up(image: Image.Image, head: Head) -> Image.Image:
    """A square around `head`, shifted and clipped to lie within `image`, which has its photo's size."""
    frame = head.face.frame
    centre, side = frame.origin + frame.axis * CLOSE_UP_CENTRE, round(CLOSE_UP_SIDE * abs(frame.axis))
    width, height = min(side, image.width), min(side, image.height)
    left = min(max(0, round(centre.real - width / 2)), image.width - width)
    top = min(max(0, round(centre.imag - height / 2)), image.height - height)
    close_up = image.crop((left, top, left + width, top + height))
    close_up.thumbnail((TILE_SIZE, TILE_SIZE))
    return close_up


def _get_reference_name(reference: object, index: int) -> str:
    if isinstance(reference, Codes):
        reference = None if reference.name == UNNAMED_CODES else reference.name
    if isinstance(reference, Embedding):
        reference = reference.head
    if isinstance(reference, Head):
        reference = reference.photo
    names = (reference, getattr(reference, "filename", None), getattr(reference, "name", None))
    stems = (Path(name).stem for name in names if name and isinstance(name, str | os.PathLike))
    return next(stems, f"reference {index + 1}")


def _arrange_tiles(original: Tile, rows: list[list[Tile]]) -> Image.Image:
    """A grid of cuts by colours starts each row with `original`. A single row or column is wrapped."""
    if len(rows) > 1 and len(rows[0]) > 1:
        return build_contact_sheet([x for row in rows for x in (original, *row)], len(rows[0]) + 1, TILE_SIZE)
    tiles = [original, *(tile for row in rows for tile in row)]
    column_count = math.ceil(math.sqrt(len(tiles))) if len(tiles) > 4 else len(tiles)
    return build_contact_sheet(tiles, column_count, TILE_SIZE)


def render_comparison(
    prepare: Callable[..., Head],
    transfer: Callable[..., Result],
    face: Source,
    references: Sequence[Source],
    *,
    colors: Sequence[str] = (),
    face_index: int | None = None,
    on_error: ErrorCallback | None = None,
    **controls: Any,
) -> Image.Image:
    """`Stylist.sheet`, given that stylist's `prepare_reference` and `transfer`.

    A bad reference gets blank tiles, and its error goes to `on_error` or the log.
    If every reference is bad, the first error is raised.
    """
    if isinstance(references, str | bytes) or not isinstance(references, Iterable):
        raise SettingError(f"references must be a list of photos, not {type(references).__name__}")
    references = list(references)
    colours = list_sheet_colours(bool(references), colors, controls)
    controls.pop("color", None)
    hair_index = controls.pop("hair_index", None)
    embeddings: dict[Head, Embedding | Codes] = {}  # Later tiles reuse them.

    def load_head(source: Source, index: int | None, argument: str) -> Head:
        head = prepare(source := read_source(source, argument), index)
        if isinstance(source, Embedding | Codes):
            embeddings[head] = source
        return head

    def render_row(reference: Source | None, name: str) -> list[Tile]:
        hair, tiles = None if reference is None else load_head(reference, hair_index, name).require_hair(), []
        for colour in colours:
            sources = [head and embeddings.get(head, head) for head in (face_head, hair)]
            result = transfer(*sources, color=colour, **controls)
            embeddings.update(result.embeddings)
            tiles.append((", ".join(filter(None, (name, colour))), crop_close_up(result.image, face_head)))
        if hair:
            embeddings.pop(hair, None)  # Each holds a whole photo.
        return tiles

    face_head = load_head(face, face_index, "face")
    original = ("before", crop_close_up(face_head.photo.to_image(), face_head))
    rows, errors = [] if references else [render_row(None, "")], []
    for index, reference in enumerate(references):
        name = _get_reference_name(reference, index)
        try:
            rows.append(render_row(reference, name))
        except REFERENCE_ERRORS as error:
            errors.append(error.with_traceback(None))
            rows.append([(f"{name}: failed", Image.new("RGB", original[1].size, "#eeeeee"))] * len(colours))
    if errors and len(errors) == len(references):
        raise errors[0]
    for failure in errors:
        (on_error or log.warning)(failure)
    return _arrange_tiles(original, rows)
