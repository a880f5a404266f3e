"""The palettes that a style's colour controls request."""

from dataclasses import dataclass, field, replace

import numpy as np

from hairstyle.compositing.light import transfer_lighting
from hairstyle.compositing.palette import Palette
from hairstyle.fitting.style import Style
from hairstyle.imaging.masks import compute_distance
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import Label

EDGE_FRACTION = 0.3  # Of the hair's pixels, the outermost share that a palette leaves out.


def measure_palette(head: Head, face: Head) -> Palette:
    """The palette of the hair of `head`, under the lighting of `face`."""
    depth = compute_distance(head.require_hair().labels != Label.HAIR)
    # The edge has rim light and the background in it, which would become the highlights of dark hair.
    pixels = head.image[depth >= np.quantile(depth[depth > 0], EDGE_FRACTION)][None]
    return Palette.from_pixels((pixels if head is face else transfer_lighting(pixels, head, face))[0])


@dataclass(frozen=True, eq=False)
class Colouring:
    """A palette of None keeps the hair's present colours. A colouring that changes nothing is false."""

    landmarks: np.ndarray = field(repr=False)  # (68,) complex, in crop units: they locate the accents.
    base: Palette | None = None
    accents: dict[str, Palette | None] = field(default_factory=dict)  # In the order of ACCENTS.
    seed: int = 0

    @classmethod
    def from_style(cls, style: Style, source: Head | None) -> Colouring:
        """For hair that has the colours of `source`. With None, no present colour is kept."""

        def select_palette(colour: tuple[int, ...] | None, head: Head) -> Palette | None:
            if colour:
                return Palette.from_colour(colour)
            return None if head is source else measure_palette(head, style.face).limit_highlights()

        accents = {name: select_palette(colour, style.face) for name, colour in style.accents.items()}
        return cls(
            style.face.face.landmarks, select_palette(style.colour, style.appearance), accents, style.seed
        )

    @classmethod
    def from_strength(cls, style: Style, source: Head) -> Colouring:
        """`from_style`, with each colour interpolated from the face's own by the style's strength."""
        colouring, face = cls.from_style(style, source), style.face
        if style.strength == 1 or not face.has_hair or (source is face and not colouring):
            return colouring
        end, start = cls.from_style(style, None), measure_palette(face, face)
        accents = {name: x and start.lerp(x, style.strength) for name, x in end.accents.items()}
        return replace(end, base=end.base and start.lerp(end.base, style.strength), accents=accents)

    def __bool__(self) -> bool:
        return any([self.base, *self.accents.values()])
