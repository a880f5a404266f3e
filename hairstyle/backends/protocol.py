"""What every backend takes and returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from PIL import Image

from hairstyle.compositing.rendering import Rendering
from hairstyle.core.progress import Monitor
from hairstyle.fitting.style import Style
from hairstyle.fitting.target import Target
from hairstyle.inversion.codes import Codes
from hairstyle.inversion.embedding import Embedding
from hairstyle.parsing.head import Head


@dataclass(frozen=True, eq=False)
class Plan:
    """One transfer whose photos are parsed and whose controls are valid."""

    style: Style
    embeddings: Mapping[Head, Embedding]
    monitor: Monitor
    renders_stages: bool = False
    is_composited: bool = True  # If not, the backend's own image is the result.


@dataclass(frozen=True, eq=False)
class BackendOutput:
    layer: Rendering
    stage_images: dict[str, Image.Image] = field(default_factory=dict)  # If the plan `renders_stages`.
    codes: Codes | None = None  # Those that the backend rendered.


class Backend(Protocol):
    """A method that produces the new hair of a target."""

    def add_embeddings(self, plans: Sequence[Plan]) -> list[Plan]:
        """The plans, with the embeddings that `draw_hair` needs."""
        return list(plans)

    def draw_hair(self, plans: Sequence[Plan], targets: Sequence[Target]) -> list[BackendOutput]: ...
