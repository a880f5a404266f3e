"""Training pairs: a real portrait is the target, and the inputs simulate a transfer of its own hair.

Regions are signed distances in px, so a union is a minimum, an intersection is a maximum, and adding FAR
removes a region.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from hairstyle.compositing.network import SKIN, SUPPORT_RADIUS, Inputs
from pipelines.compositor import rendering
from pipelines.compositor.dataset import KINDS, MAP_SIZE, SIZE, Portraits
from pipelines.compositor.rendering import Fields, Settings

KIND_PROBABILITIES = (0.41, 0.56, 0.03)
CROP_WIDTHS = ((400, 540), (310, 430), (260, 350))  # Of the FFHQ crop on the canvas, in px, by kind.
IGNORE_INDEX = -100
FAR = 400.0


class Maps(NamedTuple):
    """`Portraits.maps` on the canvas."""

    foreground: Tensor
    background: Tensor
    hair: Tensor
    lower_skin: Tensor
    cloth: Tensor
    features: Tensor
    face: Tensor
    skin_coverage: Tensor
    labels: Tensor


class Batch(NamedTuple):
    inputs: Inputs
    image: Tensor  # (N, 3, SIZE, SIZE)
    matte: Tensor  # (N, 1, SIZE, SIZE)
    labels: Tensor  # (N, MAP_SIZE, MAP_SIZE)


class Sampler:
    """Draws random batches on the device that holds `scenes` (N, 3, SIZE, SIZE) uint8."""

    def __init__(self, portraits: Portraits, scenes: Tensor, batch_size: int) -> None:
        self.portraits, self.scenes, self.batch_size = portraits, scenes, batch_size
        self.device, areas = scenes.device, portraits.hair_areas
        # Bare ears and bald heads show what has to be inpainted, so they are drawn more often.
        weights = 1 + 1.2 * (portraits.ear_areas > 0.004) + 2 * (areas < 0.04) + 3 * (areas < 0.01)
        weights *= (portraits.hat_areas < 0.01) & (portraits.frames[:, 1] < 330)
        for kind, probability in enumerate(KIND_PROBABILITIES):
            weights[portraits.kinds == kind] *= probability / weights[portraits.kinds == kind].sum()
        self.weights = weights
        self.old_weights = (portraits.kinds != KINDS.index("street")) * areas.clamp(1e-4, 0.6) ** 1.5
        self.crop_widths = torch.tensor(CROP_WIDTHS, device=self.device).float()
        self.sepia = torch.tensor([0.16, 0.0, -0.28], device=self.device)[:, None, None]
        self.y = torch.linspace(0, SIZE, MAP_SIZE, device=self.device)[:, None]
        self.x = self.y.T

    def draw_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        """(N, channels, 1, 1), uniform in `low`..`high`."""
        return torch.empty(self.batch_size, channels, 1, 1, device=self.device).uniform_(low, high)

    def draw_bernoulli(self, probability: float) -> Tensor:
        """(N, 1, 1, 1): 1 with `probability`, and otherwise 0."""
        return torch.empty(self.batch_size, 1, 1, 1, device=self.device).bernoulli_(probability)

    def draw_field(self, cell_count: int, channels: int = 1) -> Tensor:
        """(N, channels, MAP_SIZE, MAP_SIZE): normal noise on `cell_count` cells a side, upsampled."""
        noise = torch.randn(self.batch_size, channels, cell_count, cell_count, device=self.device)
        return F.interpolate(noise, (MAP_SIZE, MAP_SIZE), mode="bicubic")

    def drop_region_randomly(self, region: Tensor, probability: float) -> Tensor:
        """Keep each sample's `region` with `probability`, and otherwise empty it."""
        return region + FAR * self.draw_bernoulli(1 - probability)

    def draw_tone(self, strength: Tensor) -> Tensor:
        """The parameters of `rendering.apply_tone`; `strength` 0 gives the identity."""
        uniform = self.draw_uniform
        gain = (strength * (uniform(-0.35, 0.2) + uniform(-0.1, 0.1, 3))).exp()
        gamma, saturation = (strength * uniform(-0.18, 0.18)).exp(), 1 + strength * uniform(-0.25, 0.12)
        black = strength * uniform(0, 0.06) * self.draw_bernoulli(0.4)
        return torch.cat([gain, gamma, black, saturation, torch.ones_like(gain)], 1)

    def draw_transform(self, indices: Tensor) -> Tensor:
        """(N, 2, 3), from the canvas's -1..1 to crop units around the eyes."""
        low, high = self.crop_widths[self.portraits.kinds[indices]].T
        random = torch.rand(6, self.batch_size, device=self.device)
        half = 0.5 * SIZE / torch.lerp(low, high, random[0])
        is_identity = (random[5] < 0.4) & (self.portraits.kinds[indices] == 0)  # Keeps some targets sharp.
        half, jitter = torch.where(is_identity, 0.5, half), ~is_identity
        angle, flip = (random[1] - 0.5) * 0.25 * jitter, 1 - 2 * (random[2] < 0.5)
        x = (random[3] - 0.5) * 0.14 * jitter
        y = 14 / SIZE + jitter * ((half - 0.5) * 0.9 * random[5] + (random[4] - 0.45) * 0.14)
        cos, sin = half * angle.cos(), half * angle.sin()
        return torch.stack([flip * cos, -sin, x, flip * sin, cos, y], 1).view(-1, 2, 3)

    def warp_portraits(self, indices: Tensor, transform: Tensor) -> tuple[Tensor, Maps, Tensor]:
        """The pixels and maps on the canvas, and which of its pixels lie inside the portrait."""
        frames = self.portraits.frames[indices]
        theta = transform * frames[:, 2, None, None] * 2 / SIZE
        zoom = theta[:, 0, :2].norm(dim=1)[:, None, None, None]
        theta[:, :, 2] += frames[:, :2] * 2 / SIZE - 1
        grid, map_grid = (F.affine_grid(theta, [len(theta), 1, x, x], False) for x in (SIZE, MAP_SIZE))
        pixels = F.grid_sample(self.portraits.pixels[indices].float(), grid, "bicubic", "border", False)
        maps, labels = self.portraits.maps[indices].float().split(12, 1)
        maps = F.grid_sample(maps, map_grid, "bilinear", "border", False)
        maps[:, 6:11] /= zoom
        labels = F.grid_sample(labels, map_grid, "nearest", "border", False)
        valid = (grid.abs().amax(-1) <= 1)[:, None].float()
        return pixels, Maps._make([*maps.split([3, 3, *[1] * 6], 1), labels]), valid

    def draw_occlusion(self, maps: Maps, other: Maps) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`Fields.visible`, `occluder`, `occluded` and `missing`."""
        uniform, bernoulli, field = self.draw_uniform, self.draw_bernoulli, self.draw_field
        face_dilation = uniform(-10, 14) + bernoulli(0.3) * uniform(0, 22) + 7 * field(5)
        occluder = maps.lower_skin - face_dilation.clamp(min=-1)
        for probability, region in (
            (0.25, other.lower_skin),
            (0.25, other.cloth),
            (0.2, uniform(400, 520) - self.y),  # The reference's borders.
            (0.1, self.y - uniform(0, 70)),
            (0.25, 25 * (uniform(1.3, 2.2) - field(12))),  # Jewellery.
            (0.06, 50 * (uniform(0.2, 1) - field(5))),  # Painted hair.
        ):
            occluder = torch.minimum(occluder, self.drop_region_randomly(region, probability))
        # A turned reference lacks one side of the head, which is not always marked as occluded.
        side = torch.where(bernoulli(0.5) > 0, self.x, SIZE - self.x) - uniform(0, 150) - 15 * field(4)
        side = self.drop_region_randomly(side, 0.2)
        occluder, occluded = (
            torch.minimum(occluder, side),
            occluder.minimum(self.drop_region_randomly(side, 0.5)),
        )
        parsed = maps.hair + uniform(0, 4) * field(14) + uniform(0, 2) * field(40) + uniform(-2, 2)
        visible, occluded = parsed.maximum(-occluder), occluded.minimum(maps.cloth.maximum(-parsed))
        missing = (parsed + uniform(2, 8) * field(10) + uniform(-2, 5)).maximum(occluder)
        return visible, occluder, occluded, self.drop_region_randomly(missing, 0.55)

    def draw_old_hair(self, maps: Maps, other: Maps, has_old: Tensor) -> tuple[Tensor, Tensor]:
        """`Fields.old` and `parsed_old`: another person's hair, and often a frame around the face."""
        uniform, bernoulli, field, y = self.draw_uniform, self.draw_bernoulli, self.draw_field, self.y
        # Real hair hides the ears and the sides of the neck, and leaves the throat bare.
        nose = maps.features.clamp(min=0).neg().flatten(1).softmax(1).view_as(maps.face)
        centre = (nose * self.x).sum((2, 3), keepdim=True)
        frame = maps.face - uniform(45, 130) + 14 * field(5) - (y - 250).clamp(min=0) * uniform(0, 0.5)
        throat = (uniform(15, 70) + 8 * field(6) - (self.x - centre).abs()).minimum(y - 250)
        is_framed = bernoulli(0.45)
        old = other.hair.minimum(frame.maximum(throat) + FAR * (1 - is_framed))
        off_face = torch.where(y > uniform(90, 230) + 20 * field(4), -maps.face - uniform(0, 8), -FAR)
        old = old.maximum(off_face - FAR * (1 - is_framed.maximum(bernoulli(0.5)))) + FAR * (1 - has_old)
        missed = bernoulli(0.15) * (uniform(6, 16) * field(12)).clamp(min=0)
        return old, old + missed

    def draw_hole(self, maps: Maps, parsed_old: Tensor, occluded: Tensor) -> Tensor:
        """`Fields.hole`: both hairstyles with random margins. Only the new hair may cover the features."""
        uniform, bernoulli, field = self.draw_uniform, self.draw_bernoulli, self.draw_field
        old_hole = parsed_old + uniform(0, 6) * field(20) - uniform(3, 22) * (1 - 0.65 * (maps.face < 0))
        occluded_margin = occluded.maximum(maps.hair - uniform(0, 45) * bernoulli(0.6)).maximum(
            3 - maps.lower_skin
        )
        off_features = 3 + uniform(10, 55) * bernoulli(0.65) * (self.y > 230) - maps.features
        return (
            old_hole.minimum(occluded_margin)
            .maximum(off_features)
            .minimum(maps.hair - 1.5 - uniform(0, 1) ** 2 * 12)
        )

    def draw_shade(self, maps: Maps, old: Tensor) -> Tensor:
        """`Fields.shade`: below 1 near the old hair, and above 1 on skin near the new hair."""
        uniform = self.draw_uniform
        person = maps.skin_coverage.maximum(0.5 * (maps.cloth < 0))
        depth = (uniform(0, 0.65) * (1 + 0.4 * self.draw_field(4))).clamp(0, 0.85) * self.draw_bernoulli(0.75)
        shade = 1 - depth * (-old.clamp(min=0) / uniform(5, 30)).exp() * (0.12 + 0.88 * person)
        lift = uniform(0, 0.35) * (-maps.hair.clamp(min=0) / uniform(5, 18)).exp() * maps.skin_coverage
        return shade * (1 + lift)

    def draw_fields(self, maps: Maps, other: Maps, has_old: Tensor) -> Fields:
        uniform, bernoulli, field = self.draw_uniform, self.draw_bernoulli, self.draw_field
        visible, occluder, occluded, missing = self.draw_occlusion(maps, other)
        old, parsed_old = self.draw_old_hair(maps, other, has_old)
        skin = maps.background * (uniform(-0.8, 0.5) + uniform(-0.12, 0.12, 3) + 0.1 * field(8)).exp()
        flat = torch.lerp(uniform(0, 1, 3), uniform(0, 1) ** 0.4, uniform(0.3, 1.3).clamp(max=1))
        is_skin = maps.skin_coverage.maximum(((maps.lower_skin < 20) & (occluder < 0)).float())
        side_light = bernoulli(0.3) * uniform(-0.5, 0.5) * (self.x / SIZE - 0.5)
        rim = (maps.hair.clamp(max=0) / uniform(3, 16)).exp() * ((maps.face - 8) / 24).clamp(0, 1)
        return Fields(
            foreground=maps.foreground,
            background=maps.background,
            old_colour=other.foreground,
            backdrop=torch.lerp(flat + 0.04 * field(6, 3), skin, is_skin).clamp(0, 1),
            layer_gain=(uniform(0, 0.14) * field(3) + side_light).exp(),
            rim_light=bernoulli(0.35) * (uniform(0.1, 0.7) * (1 + 0.5 * field(6))).clamp(0, 1) * rim,
            layer_blur=bernoulli(0.25) * (uniform(0.3, 1.7) + uniform(0, 0.7) * field(4)),
            shade=self.draw_shade(maps, old),
            skin=maps.skin_coverage,
            visible=visible,
            occluder=occluder,
            occluded=occluded,
            missing=missing,
            old=old,
            parsed_old=parsed_old,
            hole=self.draw_hole(maps, parsed_old, occluded),
        )

    def draw_settings(self, has_old: Tensor) -> Settings:
        uniform, bernoulli = self.draw_uniform, self.draw_bernoulli
        scene_tone, is_monochrome = self.draw_tone(0.7 * bernoulli(0.5) + 2 * bernoulli(0.1)), bernoulli(0.07)
        toning = bernoulli(0.55) * (uniform(0.2, 1.3) * self.sepia + uniform(-0.05, 0.05, 3))
        layer_tone = torch.lerp(self.draw_tone(0.35 * bernoulli(0.5)), scene_tone, bernoulli(0.45))
        scene_tone[:, 5:6] *= 1 - is_monochrome
        scene_tone[:, 6:] = (is_monochrome * toning).exp()
        tint = uniform(0.15, 1, 3)
        return Settings(
            scene_tone=scene_tone,
            layer_tone=layer_tone,
            dye_tint=tint / tint.amax(1, keepdim=True),
            dye_gamma=uniform(0.4, 1),
            is_dyed=bernoulli(0.13),
            scene_weight=bernoulli(0.35) * uniform(0.3, 1),
            is_same_scene=bernoulli(0.15),
            is_trimmed=bernoulli(0.1),
            support_radius=SUPPORT_RADIUS * (1 - bernoulli(0.15) * uniform(0, 1)),
            old_opacity=has_old * uniform(0.5, 1.3).clamp(max=1),
            flyaway_gain=bernoulli(0.5) * uniform(1, 3.5),
            photo_blur=bernoulli(0.12) * uniform(0.5, 1),
            grain=bernoulli(0.15) * uniform(0, 0.02),
        )

    @torch.no_grad()
    def draw_batch(self) -> Batch:
        indices = torch.multinomial(self.weights, self.batch_size, True)
        transform = self.draw_transform(indices)
        pixels, maps, valid = self.warp_portraits(indices, transform)
        old_transform = transform * self.draw_uniform(0.86, 1.08)[..., 0]
        old_transform[:, :, 2] += self.draw_uniform(-0.03, 0.03, 2)[..., 0, 0]
        old_indices = torch.multinomial(self.old_weights, self.batch_size, True)
        old_pixels, other, _ = self.warp_portraits(old_indices, old_transform)
        scenes = self.scenes[torch.randint(len(self.scenes), (self.batch_size,), device=self.device)]
        has_old = self.draw_bernoulli(0.9)
        fields, settings = self.draw_fields(maps, other, has_old), self.draw_settings(has_old)
        *inputs, image, matte = rendering.render_batch(pixels, old_pixels, scenes, valid, fields, settings)
        # Street labels have one class for all skin.
        is_street = (self.portraits.kinds[indices] == KINDS.index("street"))[:, None, None, None]
        is_ignored = (is_street & (maps.labels == SKIN)) | (valid[..., 2::4, 2::4] == 0)
        return Batch(
            Inputs(*inputs), image, matte, maps.labels.masked_fill(is_ignored, IGNORE_INDEX)[:, 0].long()
        )
