"""The batch stages. This is the only module of the package that calls `Stylist`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from hairstyle.batch.task import Task
from hairstyle.batch.writers import (
    Writers,
    build_aligned_writers,
    build_embedding_writers,
    build_image_writers,
)
from hairstyle.core.errors import NoFaceError
from hairstyle.core.presets import select_backend_settings
from hairstyle.core.progress import time_stage
from hairstyle.fitting.controls import Controls
from hairstyle.imaging.io import Photo
from hairstyle.inversion.codes import Codes
from hairstyle.inversion.embedding import Embedding
from hairstyle.parsing.head import Head
from hairstyle.parsing.labels import to_label_image
from hairstyle.stylist import Stylist


@dataclass(frozen=True, eq=False)
class StageOutput:
    writers: Writers
    seconds: dict[str, float]
    embeddings: Mapping[Head, Embedding] = field(default_factory=dict)  # For later items.


class StageRunner:
    """Methods that take one item raise its input errors. `run_group` takes only items that passed those."""

    def __init__(self, task: Task) -> None:
        settings = select_backend_settings(task.stylist_settings["backend"], task.stylist_settings)
        self.task, self.stylist = task, Stylist(**settings)
        self.device = self.stylist.device

    def parse_source(
        self, source: Photo | Head | Embedding, index: int | None = None, labels: np.ndarray | None = None
    ) -> Head:
        return (self.stylist.prepare_reference if self.task.edits_hair else self.stylist.prepare)(
            source, index, labels
        )

    def resolve_embedding(self, source: Embedding | Codes) -> Embedding:
        return self.stylist.resolve_embedding(source)

    def run_photo(self, photo: Photo, index: int | None, labels: np.ndarray | None) -> Writers:
        """Run "crop" or "segment"."""
        if self.task.stage == "crop":
            return build_image_writers(self.stylist.crop(photo, index, self.task.crop_size))
        if labels is None:
            return build_image_writers(self.stylist.segment(photo))
        with suppress(NoFaceError):  # Without landmarks there is nothing to contradict.
            self.parse_source(photo, 0, labels)
        resized = cv2.resize(labels, photo.pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return build_image_writers(to_label_image(resized))

    def plan_item(self, sources: dict[str, Any], controls: dict[str, Any]) -> Any:
        """Check one item's heads or embeddings (by role) and controls. Return its input to `run_group`."""
        if self.task.stage == "embed":
            return self.parse_source(sources["face"])
        references = {role: source for role, source in sources.items() if role != "face"}
        controls = controls | {"face_index": None, "hair_index": None}  # Applied by `parse_source`.
        return self.stylist.plan_transfer(sources["face"], Controls(**controls | references))

    def run_group(self, planned: list[Any]) -> list[StageOutput]:
        """Run "embed", "align" or "transfer" on results of `plan_item`."""
        return {"embed": self._embed_heads, "align": self._align_plans, "transfer": self._transfer_plans}[
            self.task.stage
        ](planned)

    def _embed_heads(self, heads: list[Any]) -> list[StageOutput]:
        timings: list[dict[str, float]] = [{} for _ in heads]
        with time_stage("embed", *timings):
            embeddings = self.stylist.embed_batch(heads)
            writers = [build_embedding_writers(x, self.stylist.reconstruct(x)) for x in embeddings]
        return list(map(StageOutput, writers, timings, strict=True))

    def _align_plans(self, plans: list[Any]) -> list[StageOutput]:
        outputs = []
        for plan, target, codes in self.stylist.align_batch(plans):
            writers = build_aligned_writers(target, codes, self.stylist.render(codes))
            outputs.append(StageOutput(writers, plan.monitor.seconds, plan.embeddings))
        return outputs

    def _transfer_plans(self, plans: list[Any]) -> list[StageOutput]:
        results = self.stylist.transfer_batch(plans)
        return [StageOutput(build_image_writers(x.image), x.seconds, x.embeddings) for x in results]
