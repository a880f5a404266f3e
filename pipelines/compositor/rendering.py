"""The full-resolution half of sampling: from a portrait and random fields to the inputs and the target."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.compositing.network import OLD_HAIR_FALLOFF, SUPPORT_RADIUS
from pipelines.compositor.dataset import upsample

TRIMMED_LENGTH = 36  # In pixels.


class Fields(NamedTuple):
    """(N, C, MAP_SIZE, MAP_SIZE). Regions are signed distances in px, negative inside."""

    foreground: Tensor  # The hair's smooth colour.
    background: Tensor  # The smooth colour behind the hair.
    old_colour: Tensor
    backdrop: Tensor  # The reference's own background.
    layer_gain: Tensor  # The reference's light, relative to the photo's.
    rim_light: Tensor  # 0..1: how much of the backdrop's light the hair transmits.
    layer_blur: Tensor  # 0..2: up to 1 halves the resolution, and 2 quarters it.
    shade: Tensor  # The photo's gain: it adds the old hair's shadow, and removes the new hair's.
    skin: Tensor  # Coverage, 0..1.
    visible: Tensor  # The layer's hair as the parser would report it.
    occluder: Tensor  # What hides the hair in the reference.
    occluded: Tensor  # The part of the occluder that is marked in `Inputs.occluded`.
    missing: Tensor  # The hidden hair that is marked in `Inputs.missing_hair`.
    old: Tensor  # The old hair.
    parsed_old: Tensor  # The old hair as the parser would report it.
    hole: Tensor


class Settings(NamedTuple):
    """(N, C, 1, 1) for each sample."""

    scene_tone: Tensor  # See apply_tone.
    layer_tone: Tensor
    dye_tint: Tensor
    dye_gamma: Tensor
    is_dyed: Tensor
    scene_weight: Tensor  # Of a natural scene in the backdrop.
    is_same_scene: Tensor  # The layer keeps the portrait's own background, as in a dye.
    is_trimmed: Tensor  # The layer's hair continues below its mask, as in a cut to a given length.
    support_radius: Tensor
    old_opacity: Tensor
    flyaway_gain: Tensor
    photo_blur: Tensor
    grain: Tensor


def apply_tone(image: Tensor, tone: Tensor) -> Tensor:
    """`tone` holds gain (3), gamma, black level, saturation, and a gain (3) applied after desaturating."""
    gain, gamma, black, saturation, toning = tone.split([3, 1, 1, 1, 3], 1)
    image = black + (1 - black) * image.clamp(1e-4, 1) ** gamma * gain
    return (torch.lerp(image.mean(1, keepdim=True), image, saturation) * toning).clamp(0, 1)


def _blur(image: Tensor, amount: Tensor, factor: int = 2) -> Tensor:
    return torch.lerp(image, upsample(F.avg_pool2d(image, factor)), amount.clamp(0, 1))


def _add_old_hair(photo: Tensor, old_pixels: Tensor, fields: Fields, settings: Settings) -> Tensor:
    """Another person's hair with its shadow and flyaways; most of it falls inside the hole."""
    # Shadows on skin are warm.
    photo = photo * torch.cat([fields.shade ** (1 + x * fields.skin) for x in (-0.15, 0.08, 0.18)], 1)
    image, matte = (old_pixels / 255).clamp(0, 1).split(3, 1)
    fine = (matte - F.avg_pool2d(matte, 5, 1, 2)).clamp(min=0)
    flyaways = fine.roll((9, 27), (2, 3)) + fine.roll((-11, -31), (2, 3))
    flyaways = flyaways * ((60 - fields.old) / 40).clamp(0, 1) * (1 - 0.7 * fields.skin)
    photo = torch.lerp(photo, fields.old_colour, (flyaways * settings.flyaway_gain).clamp(max=0.8))
    opacity = matte * settings.old_opacity * ((18 - fields.old) / 8).clamp(0, 1)
    return torch.lerp(photo, torch.lerp(fields.old_colour, image, matte), opacity)


def render_batch(
    pixels: Tensor, old_pixels: Tensor, scenes: Tensor, valid: Tensor, coarse: Fields, settings: Settings
) -> tuple[Tensor, ...]:
    """The fields of `Inputs`, then the target image and its matte, each (N, C, SIZE, SIZE) in 0..1.

    `pixels` and `old_pixels` hold RGB and a matte, and `scenes` RGB, in 0..255. `valid` is 0 in the padding.
    """
    image, matte = (pixels / 255).clamp(0, 1).split(3, 1)
    fields = Fields(*[upsample(x) for x in coarse])
    error = image - torch.lerp(fields.background, fields.foreground, matte)
    strands = (fields.foreground + matte * error).clamp(1e-3, 1)
    tinted = strands.mean(1, keepdim=True) ** settings.dye_gamma * settings.dye_tint
    dyed = torch.lerp(strands, tinted, settings.is_dyed)
    target = image + matte * (dyed - strands)

    photo = torch.lerp(image, fields.background, (1.6 * matte).clamp(max=1))
    photo = _add_old_hair(photo, old_pixels, fields, settings)

    backdrop = torch.lerp(fields.backdrop, scenes / 255, settings.scene_weight * (1 - 0.9 * fields.skin))
    glowing = dyed + fields.rim_light * (fields.backdrop - dyed).clamp(min=0) * (0.5 + dyed)
    longer, longer_matte = (x.roll(TRIMMED_LENGTH, 2) for x in (dyed, matte))
    behind = torch.lerp(backdrop, longer, longer_matte * settings.is_trimmed)
    layer = torch.lerp(torch.lerp(behind, glowing, matte), target, settings.is_same_scene)
    layer = torch.lerp(layer, backdrop, torch.sigmoid(-1.5 * fields.occluder)) * fields.layer_gain
    layer = _blur(_blur(layer, fields.layer_blur - 1, 4), fields.layer_blur)

    noise = settings.grain * torch.randn_like(matte)
    target, photo = [
        (apply_tone(_blur(x, settings.photo_blur), settings.scene_tone) + noise).clamp(0, 1)
        for x in (target, photo)
    ]
    hole = (fields.hole < 0) * valid
    return (
        photo,
        valid - hole,
        hole,
        (-fields.parsed_old.clamp(min=0) / OLD_HAIR_FALLOFF).exp() * valid,
        apply_tone(layer, settings.layer_tone),
        (fields.visible < settings.support_radius) * valid,
        torch.sigmoid(-fields.visible / 1.5) * valid,
        # Limited to a band, since it would otherwise leak the outline of the true ears, neck and shoulders.
        (fields.occluded < 0) * (fields.visible < SUPPORT_RADIUS) * valid,
        (fields.missing < 0) * hole,
        target,
        matte,
    )
