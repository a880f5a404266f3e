"""Hair matting: each pixel's opacity, and its colour without the background's."""

from weakref import WeakKeyDictionary

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from hairstyle.compositing.matte_network import INPUT_RESOLUTION, STRIDE, MatteNetwork, apply_coefficients
from hairstyle.compositing.wisps import WISP_RADIUS
from hairstyle.imaging.conversion import to_array, to_tensor
from hairstyle.imaging.masks import compute_distance, compute_smoothstep, dilate_mask, fill_push_pull
from hairstyle.imaging.view import View
from hairstyle.parsing.head import PADDING, Head
from hairstyle.parsing.labels import BROWS, EYES, Label, select_labels
from hairstyle.parsing.parser import PARSE_RESOLUTION

# In crop units: how far the network's matte extends outside and inside the parsed edge.
STRAY_RADIUS, SOLID_DEPTH = 0.07, 0.1


def compute_bounding_view(head: Head, mask: np.ndarray) -> View:
    """Full-size work is confined to this."""
    points = head.view.get_positions(PARSE_RESOLUTION)[dilate_mask(mask, WISP_RADIUS * PARSE_RESOLUTION)]
    return View.from_points(head.face.frame, np.concatenate((points, [0]), dtype=complex), head.view.box)


class MatteEstimator:
    """Runs the matting network once for each head; previews and the result share its coefficients."""

    def __init__(self, network: MatteNetwork) -> None:
        self._network = network
        self._coefficients = WeakKeyDictionary[Head, np.ndarray]()

    def _predict_coefficients(self, head: Head) -> np.ndarray:
        """(H, W, 8) over the head's view, at PARSE_RESOLUTION; see `apply_coefficients`."""
        # Hair that the photo's border cuts has no edge there.
        probabilities = fill_push_pull(head.hair_probabilities[..., None], head.labels != PADDING)[..., 0]
        hair = probabilities > 0.5
        coefficients = np.zeros((*hair.shape, 8), np.float32)
        if not hair.any():
            return coefficients
        reach = compute_smoothstep(compute_distance(hair) / PARSE_RESOLUTION, STRAY_RADIUS, STRAY_RADIUS / 2)
        left, top, width, height = cv2.boundingRect((reach > 0).view(np.uint8))
        zoom, device = INPUT_RESOLUTION // PARSE_RESOLUTION, self._network.to_outputs.weight.device
        window = np.s_[top : top + height, left : left + width]
        image = head.view.sample_image(head.photo, INPUT_RESOLUTION)
        image = image[zoom * top : zoom * (top + height), zoom * left : zoom * (left + width)]
        padding = np.array([0, -width, 0, -height]) % (STRIDE // zoom)
        outputs = self._network(
            F.pad(to_tensor(image, device), (zoom * padding).tolist(), "replicate"),
            F.pad(to_tensor(probabilities[window], device), padding.tolist(), "replicate"),
        )
        coefficients[window] = to_array(outputs)[:height, :width]
        # The sigmoid never reaches 0 or 1, which would leave a veil around the hair.
        coefficients[..., 0] = 1.1 * coefficients[..., 0] - 0.06
        # Brows and lashes are strands too, but they belong to the face.
        reach *= compute_smoothstep(compute_distance(select_labels(head.labels, (*BROWS, *EYES))), 0, 3)
        coefficients[..., :4] *= np.maximum(reach, probabilities * hair)[..., None]
        # The network's colour is unconstrained where there is little hair, so solid hair nearby replaces it.
        opacity = coefficients[..., :1].clip(0, 1)
        colour = head.image + coefficients[..., 4:7]
        solid_colour = fill_push_pull(colour, compute_smoothstep(opacity[..., 0], 0.8, 1) + 1e-4 * hair)
        coefficients[..., 4:7] += (1 - opacity) * (solid_colour - colour)
        coefficients[..., 7:] -= (1 - opacity) ** 8 * (1 + coefficients[..., 7:])
        # The network has seen only edges, and no headwear. Solid regions keep the photo's own pixels.
        solidity = np.maximum(
            compute_smoothstep(compute_distance(~hair) / PARSE_RESOLUTION, SOLID_DEPTH / 2, SOLID_DEPTH),
            compute_smoothstep(compute_distance(~hair | (head.labels != Label.HAT)), 1, 4),
        )
        coefficients *= 1 - solidity[..., None]
        coefficients[..., 0] += solidity
        return coefficients

    @torch.no_grad()
    def estimate_matte(
        self, head: Head, scale: int, view: View | None = None
    ) -> tuple[View, np.ndarray, np.ndarray]:
        """A part of the head's view, by default the one with hair, and the colour and opacity in it."""
        view = view or compute_bounding_view(head, head.hair_probabilities > 0.5)
        if head not in self._coefficients:
            self._coefficients[head] = self._predict_coefficients(head)
        coefficients = self._coefficients[head][head.view.get_slices(PARSE_RESOLUTION, view.box)]
        colour, opacity = apply_coefficients(
            to_tensor(coefficients), to_tensor(view.sample_image(head.photo, scale))
        )
        return view, to_array(colour.clamp_(0, 1)), to_array(opacity.clamp_(0, 1))[..., 0]
