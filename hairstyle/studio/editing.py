"""The editor's preview: MichiGAN's result at a small size, the hair mask and the orientation map."""

import base64
from typing import Any

import cv2
import numpy as np
from PIL import Image

from hairstyle.compositing.strand_noise import generate_strand_noise
from hairstyle.fitting.controls import Controls
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.io import encode_image
from hairstyle.imaging.orientation import measure_orientation
from hairstyle.imaging.transform import project_to_photo
from hairstyle.inversion.sources import Source
from hairstyle.parsing.head import Head
from hairstyle.parsing.parser import PARSE_RESOLUTION
from hairstyle.stylist import Stylist


def _encode_data_url(image: Image.Image, image_format: str, **options: object) -> str:
    content = base64.b64encode(encode_image(image, image_format, **options)).decode()
    return f"data:image/{image_format.lower()};base64,{content}"


def _warp_to_preview(face: Head, layer: np.ndarray) -> Image.Image:
    """Resample `layer`, (size, size[, 3]) in 0..1, from the face's view to the photo's preview."""
    photo = face.photo
    grid = face.view.get_grid(PARSE_RESOLUTION).scale(len(photo.preview.pixels) / len(photo.pixels))
    return Image.fromarray(
        project_to_photo(to_uint8(layer), grid, photo.preview.pixels.shape, cv2.INTER_LINEAR)
    )


def render_edit_preview(stylist: Stylist, face: Source, **controls: Any) -> dict[str, str]:
    """Data URLs for `image`, `mask` and `orientation`. The arguments are those of `Stylist.transfer`."""
    plan = stylist.plan_transfer(face, Controls(**controls))
    image, target, output = stylist.using(backend="michigan").preview_transfer(plan)
    head, hair, field = target.face, target.hair, output.layer.strands
    field = measure_orientation(head.image, hair) if field is None else field
    hue = np.degrees(np.arctan2(field[..., 0], field[..., 1])) % 360
    brightness = (
        0.8 + 0.15 * generate_strand_noise(field, hair.shape, np.random.default_rng(plan.style.seed))
    ).clip(0, 1) * hair
    orientation_image = cv2.cvtColor(
        np.dstack([hue, np.full_like(hue, 0.6), brightness]).astype(np.float32), cv2.COLOR_HSV2RGB
    )
    return {
        "image": _encode_data_url(image, "JPEG", quality=88),
        "mask": _encode_data_url(_warp_to_preview(head, hair), "PNG"),
        "orientation": _encode_data_url(_warp_to_preview(head, orientation_image), "JPEG", quality=80),
    }
