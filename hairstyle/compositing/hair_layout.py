"""Where roots, ends, highlights and shadows lie in a head of hair.

Maps are (H, W) over a view at PARSE_RESOLUTION. Positions are complex, and lengths are in crop units.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch

from hairstyle.imaging.colours import compute_luma
from hairstyle.imaging.conversion import to_array, to_tensor
from hairstyle.imaging.masks import blur_gaussian, compute_distance, compute_smoothstep, fill_convex_hull
from hairstyle.imaging.orientation import convolve_along_field, measure_orientation
from hairstyle.imaging.view import View
from hairstyle.parsing.landmark_indices import BROW_POINTS, CHIN_POINT, LEFT_EAR_POINTS, RIGHT_EAR_POINTS
from hairstyle.parsing.parser import PARSE_RESOLUTION

FOREHEAD_HEIGHT = 0.2  # From the brows to a typical hairline.
ROOT_LENGTH = 0.17  # The roots' colour has faded out at this distance from the scalp.
CROWN_RADIUS = 0.38
ENDS_RANKS = (0.3, 0.85)  # The ranks of the distance from the crown between which the ends fade in.
AREA_PER_LOCK, STRANDS_PER_LOCK = 600, 4  # Of highlights; the area is in px.


def trace_streamlines(field: np.ndarray, starts: np.ndarray, step_count: int) -> np.ndarray:
    """(N, 2 * step_count + 1) complex px: unit steps both ways from `starts` along an (H, W, 2) field."""
    tangents = np.sqrt(field[..., 1] - 1j * field[..., 0])
    tangents /= abs(tangents) + 1e-6

    def sample_tangents(points: np.ndarray) -> np.ndarray:
        rows, columns = (x.round().astype(int) for x in (points.imag, points.real))
        return tangents[rows.clip(0, len(field) - 1), columns.clip(0, field.shape[1] - 1)]

    points, steps = [np.stack([starts, starts])], np.outer((-1, 1), sample_tangents(starts))
    for _ in range(step_count):
        # An orientation has no sign, so each step takes the one that continues the last.
        ahead = sample_tangents(points[-1])
        steps = np.where((ahead * steps.conj()).real < 0, -ahead, ahead)
        points.append(points[-1] + steps)
    backwards, forwards = np.stack(points, -1)
    return np.hstack([backwards[:, :0:-1], forwards])


@dataclass(frozen=True, eq=False)
class HairLayout:
    image: np.ndarray  # (H, W, 3) sRGB in 0..1.
    hair: np.ndarray  # (H, W) bool; not empty.
    view: View
    landmarks: np.ndarray  # (68,)
    seed: int

    def compute_weight(self, accent: str) -> np.ndarray:
        """The share, in 0..1, of the colour of `accent`, which is one of ACCENTS."""
        methods = {"roots": self._locate_roots, "ends": self._locate_ends, "highlights": self._locate_locks}
        return methods[accent]()

    @cached_property
    def occlusion(self) -> np.ndarray:
        """In 0..1: a prior for where light hair is darker: beside the face and neck, and at the roots."""
        nape = complex(self._crown.real, self.landmarks[CHIN_POINT].imag - 0.08)
        beside_neck = compute_smoothstep(abs(self._positions - nape), 0.48, 0.15) * self.length
        # Locks that catch the light lie in front of the shadow.
        is_behind = compute_smoothstep(blur_gaussian(self._compute_relief(10), 1), 2, -0.5)
        is_face = ~self.hair & fill_convex_hull(
            self.view.to_pixels(self.landmarks, PARSE_RESOLUTION), self.hair.shape
        )
        beside_face = compute_smoothstep(compute_distance(is_face) / PARSE_RESOLUTION, 0.08, 0)
        shade = 1 - (1 - beside_neck) * (1 - 0.5 * beside_face)
        return np.maximum(shade**2 * is_behind, 0.45 * self._locate_roots())

    @cached_property
    def _positions(self) -> np.ndarray:
        return self.view.get_positions(PARSE_RESOLUTION)

    @cached_property
    def _brows(self) -> complex:
        return complex(self.landmarks[BROW_POINTS].mean())

    @cached_property
    def _crown(self) -> complex:
        """The top of the skull, which a turn of the head moves the other way from the brows."""
        middle = (self.landmarks[LEFT_EAR_POINTS].mean() + self.landmarks[RIGHT_EAR_POINTS].mean()).real / 2
        return complex(middle, self._brows.imag - 1.8 * FOREHEAD_HEIGHT)

    @cached_property
    def length(self) -> float:
        """From 0 for hair that ends above the ear lobes, to 1 for hair that passes the jaw."""
        lowest = np.quantile(self._positions.imag[self.hair], 0.95)
        return float(compute_smoothstep(lowest - self._brows.imag, 0.15, 0.35))

    @cached_property
    def orientation(self) -> np.ndarray:
        """(H, W, 2), as in `imaging.orientation`. Its magnitude is the local coherence."""
        field = measure_orientation(np.sqrt(self.image), self.hair)
        # The wider scale decides where noise hides the strands.
        return 0.5 * blur_gaussian(field, 3) + 0.5 * blur_gaussian(field, 10)

    def _compute_relief(self, sigma: float) -> np.ndarray:
        """The standardised lightness relative to the hair within `sigma` px. Outer strands are lighter."""
        # The edge's pixels are mixed with the background.
        level, weight = np.log(compute_luma(self.image) + 0.03), blur_gaussian(self.hair, 2) ** 8 + 1e-4
        relief = (level - blur_gaussian(level * weight, sigma) / blur_gaussian(weight, sigma)) * weight
        return (relief / (relief[self.hair].std() + 1e-3)).clip(-2, 2)

    def _draw_streaks(self, width: float) -> np.ndarray:
        """Unit-variance noise that is correlated along the strands, and over `width` px across them."""
        noise = np.random.default_rng(self.seed).standard_normal(self.hair.shape, np.float32)
        with torch.inference_mode():
            streaks = convolve_along_field(
                to_tensor(blur_gaussian(noise, width)), to_tensor(self.orientation), 5
            )
        return to_array(streaks)[..., 0]

    def _compute_ranks(self, values: np.ndarray) -> np.ndarray:
        """The fraction of the hair that has a lower value."""
        fractions = np.linspace(0, 1, 17)
        return np.interp(values, np.quantile(values[self.hair], fractions), fractions)

    def _find_parting(self) -> complex:
        """The parting's front end: where the strands' slope changes sign, and the hairline is highest."""
        offsets = self._positions - self._brows
        is_top = self.hair & (offsets.imag < -0.6 * FOREHEAD_HEIGHT)
        evidence = (self.orientation[..., 0] * is_top).sum(0).cumsum()
        is_forehead = ~self.hair & (offsets.imag < 0) & (offsets.imag > -1.5 * FOREHEAD_HEIGHT)
        height = blur_gaussian(is_forehead.sum(0, keepdims=True), 4)[0] / (FOREHEAD_HEIGHT * PARSE_RESOLUTION)
        score = evidence / (np.ptp(evidence) + 1e-6) + 1.5 * height
        column = np.where(abs(offsets[0].real) < 0.17, score, -np.inf).argmax()
        return complex(self._positions[0, column].real, self._brows.imag - FOREHEAD_HEIGHT)

    def _locate_roots(self) -> np.ndarray:
        """By the distance to the parting and to the exposed hairline; a fringe's tips are neither."""
        start = self._find_parting()
        axis = (start.real + self._crown.real) / 2 + 1j * self._crown.imag - start
        along = ((self._positions - start) / axis).real.clip(0, 1.5)
        to_parting = abs(self._positions - start - along * axis)
        offsets = self._positions - self._brows
        is_forehead = np.hypot(offsets.real / 0.24, offsets.imag / (1.25 * FOREHEAD_HEIGHT)) < 1
        is_scalp = ~self.hair & is_forehead & (offsets.imag < -0.7 * FOREHEAD_HEIGHT)
        distance = np.minimum(to_parting, 0.02 + 1.6 * compute_distance(is_scalp) / PARSE_RESOLUTION)
        # Short hair also shows its roots between the strands, and on the sides of the head.
        distance = self.length * distance + (1 - self.length) * ROOT_LENGTH * self._tip_weight
        jitter = 0.2 * self._draw_streaks(0.8) + 0.15 * self._compute_relief(4)
        # Roots also show through the top layer all over the crown, which hides an error in the parting.
        from_crown = abs(self._positions - (start + 0.6 * axis)) * np.exp(0.7 * jitter)
        shadow = 0.7 * self.length * compute_smoothstep(from_crown, CROWN_RADIUS, 0.3 * CROWN_RADIUS)
        return 1 - (1 - shadow) * compute_smoothstep(
            distance * np.exp(jitter), 0.1 * ROOT_LENGTH, ROOT_LENGTH
        )

    @cached_property
    def _tip_weight(self) -> np.ndarray:
        """For short hair, in about 0..1: high on the outer strands on top, where they are longest."""
        height = compute_smoothstep(self._brows.imag - self._positions.imag, -0.1, FOREHEAD_HEIGHT)
        return height * (0.75 + 0.12 * self._compute_relief(4))

    def _locate_ends(self) -> np.ndarray:
        """An ombré, by the distance from the crown."""
        progress = self.length * self._compute_ranks(abs(self._positions - self._crown))
        progress += (1 - self.length) * (0.2 + 0.55 * self._tip_weight)
        jitter = 0.06 * self._draw_streaks(1) + 0.05 * self._compute_relief(6)
        return compute_smoothstep(progress + jitter, *ENDS_RANKS)

    def _locate_locks(self) -> np.ndarray:
        """Bundles of streamlines from random points, which start a little way from the roots."""
        rng, (rows, columns) = np.random.default_rng(self.seed), self.hair.nonzero()
        # Stratified by the angle around the face, since independent samples leave one side bare.
        order, count = (
            np.angle(1j * (self._positions[self.hair] - self._brows)).argsort(),
            1 + len(rows) // AREA_PER_LOCK,
        )
        indices = order[((np.arange(count) + rng.random(count)) * len(rows) / count).astype(int)]
        centres = (columns + 1j * rows)[indices]
        starts = centres[:, None] + rng.normal(0, 1.5, (len(centres), STRANDS_PER_LOCK, 2)) @ (1, 1j)
        step_count = round(30 + 30 * self.length)
        lines = trace_streamlines(self.orientation, starts.ravel(), step_count)
        density = np.zeros(self.hair.shape, np.float32)
        for line in np.stack([lines.real, lines.imag], -1):
            stroke = np.zeros(density.shape, np.uint8)
            cv2.polylines(stroke, [np.int32(16 * line)], False, (255,), 1, cv2.LINE_AA, 4)
            density += stroke / np.float32(255)
        density = 0.2 * density + 0.3 * blur_gaussian(density, 2)
        weight = 1 - np.exp(-density * np.exp(0.3 * self._compute_relief(6)))
        return weight * (1 - 0.7 * self.length * self._locate_roots())
