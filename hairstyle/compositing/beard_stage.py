"""The beard stage. It edits the face photo itself, so that every later stage lays hair over the new beard."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hairstyle.compositing.beard import draw_beard
from hairstyle.compositing.colouring import measure_palette
from hairstyle.compositing.composite import get_working_resolution
from hairstyle.compositing.paste import Edit, paste_edit
from hairstyle.compositing.shave import shave_beard
from hairstyle.fitting.lower_face import LowerFace
from hairstyle.fitting.style import Style
from hairstyle.imaging.io import Photo
from hairstyle.inversion.optimiser import Optimiser
from hairstyle.parsing.head import Head

BEARD_TONES = slice(2, 9)  # Of a palette. Unlike the hair on the head, a beard has no gloss.


def _select_colour(style: Style) -> np.ndarray | None:
    """The undyed colour of the result's hair; None if the head has no hair."""
    if not style.appearance.has_hair:
        return None
    return measure_palette(style.appearance, style.face).tones[BEARD_TONES].mean(0)


def edit_beard(
    style: Style, load_optimiser: Callable[[], Optimiser], parse_crop: Callable[[Photo], Head]
) -> Head:
    """The face without its beard, and with that of `style.beard` if any. Only shaving needs the generator."""
    face, rng = LowerFace(style.face), np.random.default_rng(style.seed)
    scale = get_working_resolution(style.face)
    edit: Edit | None = None
    if face.has_beard:
        edit = shave_beard(face, load_optimiser(), parse_crop, scale, rng)
    if style.beard:
        beard = draw_beard(face, LowerFace(style.beard), _select_colour(style), scale, rng)
        edit = edit.overlay(beard) if edit else beard
    if edit is None:
        return style.face
    photo = paste_edit(style.face.photo, edit.fade(style.strength), rng)
    return replace(style.face, face=replace(style.face.face, photo=photo))
