"""Which head, mask or colour each attribute of the new hair comes from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hairstyle.fitting.colour_names import is_own_colour, parse_colour
from hairstyle.fitting.controls import ACCENTS, Controls
from hairstyle.parsing.head import Head
from hairstyle.parsing.painted import read_mask
from hairstyle.parsing.parser import PARSE_RESOLUTION


def _compute_switch_strength(face: Head, reference: Head) -> float:
    """The strength from which the reference's strands replace the face's own.

    A mixture would be a double exposure. The larger hairstyle serves longer, since enlarging blurs strands.
    """
    if not face.has_hair:
        return 0
    own_area, other_area = (float(head.hair_probabilities.sum()) for head in (face, reference))
    return own_area / (own_area + other_area)


@dataclass(frozen=True, eq=False)
class Style:
    """Masks and strokes are over the face's view, at PARSE_RESOLUTION."""

    heads: dict[str, Head]  # By role, as given.
    face: Head
    shape: Head | np.ndarray = field(repr=False)  # A painted mask; an empty one is bald.
    structure: Head
    appearance: Head
    colour: tuple[int, ...] | None = None  # Overrides `appearance`.
    strokes: list[np.ndarray] = field(default_factory=list, repr=False)  # Of complex points.
    strength: float = 1
    seed: int = 0
    # The colours of the ACCENTS that are given; None is the face's own.
    accents: dict[str, tuple[int, ...] | None] = field(default_factory=dict)
    length: str | None = None

    @classmethod
    def from_controls(cls, controls: Controls, heads: dict[str, Head]) -> Style:
        """A face with no hair has no structure or appearance to keep, so those follow the other photos."""
        face, hair = heads["face"], heads.get("hair")
        shape: Head | np.ndarray = heads.get("shape", hair or face)
        if controls.bald:
            shape = np.zeros(face.labels.shape, bool)
        elif controls.mask is not None:
            shape = read_mask(controls.mask, face)
        if isinstance(shape, np.ndarray) and not shape.any():
            return cls(heads, face, shape, face, face, strength=controls.strength, seed=controls.seed)
        if not controls.hair_controls:
            return cls(heads, face, face, face, face, strength=controls.strength, seed=controls.seed)
        others = [x.require_hair() for role, x in heads.items() if role not in ("face", "fringe", "beard")]
        rest = hair or (face if face.has_hair or not others else others[0])
        # A cut is in its strands: the parting, the layers and the tips.
        structure = heads.get("structure", hair or heads.get("shape", rest)).require_hair()
        if controls.strength < _compute_switch_strength(face, structure):
            structure = face
        appearance = heads.get("appearance", rest).require_hair()
        if is_own_colour(controls.color):
            appearance = face.require_hair()
        accents = {name: parse_colour(x) for name in ACCENTS if (x := getattr(controls, name)) is not None}
        if None in accents.values():
            face.require_hair()
        lines = (
            np.array(line, float).view(complex)[:, 0] for line in controls.strokes or () if len(line) > 1
        )
        return cls(
            heads,
            face,
            shape.require_hair() if isinstance(shape, Head) else shape,
            structure,
            appearance,
            None if controls.color is None else parse_colour(controls.color),
            [face.view.get_grid(PARSE_RESOLUTION).from_photo(line) for line in lines],
            controls.strength,
            controls.seed,
            accents,
            controls.length,
        )

    @property
    def fringe(self) -> Head | None:
        return self.heads.get("fringe")

    @property
    def beard(self) -> Head | None:
        return self.heads.get("beard")

    def replace_face(self, face: Head) -> Style:
        """The same style for `face`, an edit of this face's photo, in every role that the face has."""
        roles: dict[str, Any] = {
            name: face
            for name in ("face", "shape", "structure", "appearance")
            if getattr(self, name) is self.face
        }
        return replace(self, heads={k: face if x is self.face else x for k, x in self.heads.items()}, **roles)

    @property
    def is_colour_only(self) -> bool:
        """Whether the face keeps its strands, which needs no generator. A fringe may lie over them."""
        return self.shape is self.face and self.structure is self.face and not (self.strokes or self.length)
