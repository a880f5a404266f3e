"""The presets, and the names of the backends."""

from collections.abc import Mapping
from dataclasses import dataclass

from hairstyle.core.errors import SettingError


@dataclass(frozen=True)
class Steps:
    """The optimiser's step counts."""

    coarse: int  # Of W+, on the coarse probe.
    fine: int  # Of W+, on the fine probe.
    features: int  # Of F, on the fine probe.
    rendered: int  # Of F, through the whole generator.
    passes: int = 0  # Of F, by the encoder, before `features`.
    with_encoder: Steps | None = None  # The counts if W+ starts from an encoder's prediction.

    @property
    def w_plus(self) -> int:
        return self.coarse + self.fine

    @property
    def total(self) -> int:
        return self.w_plus + self.passes + self.features + self.rendered


@dataclass(frozen=True)
class Preset:
    embed: Steps
    transfer: Steps
    embeds_face: bool = True  # Whether alignment starts from the face's codes, or from an estimate.
    # Whether the reference's F is blended in. Its pixels cover that region, so an embedding gains little.
    blends_reference: bool = False


PRESETS = {
    "fast": Preset(
        Steps(6, 7, 2, 0, with_encoder=Steps(4, 0, 0, 0, passes=1)),
        Steps(10, 4, 1, 0, with_encoder=Steps(5, 2, 1, 0)),
        embeds_face=False,
    ),
    "standard": Preset(Steps(8, 4, 4, 0, with_encoder=Steps(4, 0, 0, 0, passes=4)), Steps(12, 12, 4, 0)),
    "best": Preset(
        Steps(10, 14, 10, 18, with_encoder=Steps(10, 14, 0, 18, passes=3)),
        Steps(16, 28, 8, 6),
        blends_reference=True,
    ),
}
BACKENDS = ("latent", "michigan", "warp")
DEFAULT_PRESET = "standard"
# The one backend that reads each setting.
_SETTING_BACKENDS = {"generator": "latent", "preset": "latent", "michigan": "michigan"}


def select_backend_settings[T](backend: str, settings: Mapping[str, T]) -> dict[str, T]:
    """`settings` without those that only another backend reads."""
    return {name: x for name, x in settings.items() if _SETTING_BACKENDS.get(name, backend) == backend}


def reject_unused_settings(backend: str, settings: Mapping[str, object]) -> None:
    for name, owner in _SETTING_BACKENDS.items():
        if settings.get(name) and (name, settings[name]) != ("preset", DEFAULT_PRESET) and backend != owner:
            raise SettingError(f"{name} has no effect on the {backend} backend; it needs the {owner} backend")
