"""The pipeline: parse, fit, embed, draw, composite and paste."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from hairstyle.backends.latent.backend import LatentBackend
from hairstyle.backends.michigan.backend import MichiganBackend
from hairstyle.backends.protocol import Backend, BackendOutput, Plan
from hairstyle.backends.warp import WarpBackend
from hairstyle.compositing.beard_stage import edit_beard
from hairstyle.compositing.comparison import render_comparison
from hairstyle.compositing.composite import (
    get_working_resolution,
)
from hairstyle.compositing.paste import Edit, paste_edit
from hairstyle.compositing.result import Result
from hairstyle.compositing.sketch import compute_target_labels, render_sketch
from hairstyle.core.arguments import check_flag, check_integer, check_type
from hairstyle.core.cache import Cache
from hairstyle.core.errors import SettingError
from hairstyle.core.files import PathLike
from hairstyle.core.parallel import map_chunks_parallel
from hairstyle.core.presets import BACKENDS, DEFAULT_PRESET, PRESETS, reject_unused_settings
from hairstyle.core.progress import Monitor, Watcher, open_progress_bar, time_stage
from hairstyle.fitting.checks import check_heads
from hairstyle.fitting.controls import Controls, Strokes, select_photos
from hairstyle.fitting.style import Style
from hairstyle.fitting.target import Target, fit_target
from hairstyle.imaging.conversion import to_pil_image, to_uint8
from hairstyle.imaging.io import Photo, PhotoSource, read_photo
from hairstyle.imaging.view import extract_aligned_crop
from hairstyle.inversion.codes import Codes
from hairstyle.inversion.embedding import Embedding, embed_heads
from hairstyle.inversion.source_parser import SourceParser
from hairstyle.inversion.sources import Source, read_source
from hairstyle.models import Models
from hairstyle.parsing.cached import CachedParser
from hairstyle.parsing.faces import Face, select_face
from hairstyle.parsing.head import Head, label_photo
from hairstyle.parsing.labels import to_label_image
from hairstyle.parsing.locations import FaceLocation
from hairstyle.parsing.parser import PARSE_RESOLUTION


def _render_input_stages(style: Style) -> dict[str, Image.Image]:
    stages = {}
    for role, head in style.heads.items():
        stages[f"1-crop-{role}"] = to_pil_image(extract_aligned_crop(head.photo, head.face.frame, 1024))
        stages[f"2-parse-{role}"] = to_label_image(head.labels)
    return stages


class Stylist:
    """Transfers hairstyles. Each model is loaded once, when first needed.

    Photos are paths, bytes, file objects, PIL images or arrays. An `index` counts a photo's faces from the
    largest, 0.
    """

    def __init__(
        self,
        preset: str = DEFAULT_PRESET,
        *,
        backend: str = "latent",
        cache: bool = True,
        generator: PathLike | None = None,
        michigan: PathLike | None = None,
        landmarks: PathLike | None = None,
        segmenter: tuple[PathLike, PathLike] | None = None,
        device: str | torch.device | None = None,
        weights: PathLike | None = None,
        progress: bool = False,
    ) -> None:
        for kind, name, choices in (("preset", preset, PRESETS), ("backend", backend, BACKENDS)):
            if not isinstance(name, str) or name not in choices:
                raise SettingError(f"there is no {kind} {name!r}; choose from {', '.join(choices)}")
        check_flag("cache", cache)
        self.preset, self.backend, self.cache, self.progress = preset, backend, Cache(cache), progress
        self.models = Models(generator, device, weights, michigan, landmarks, segmenter)
        self.device = self.models.device
        self._backend_settings: dict[str, object] = {
            "generator": generator,
            "michigan": michigan,
            "preset": preset,
        }

    def using(
        self, preset: str | None = None, backend: str | None = None, cache: bool | None = None
    ) -> Stylist:
        """A stylist with other settings that shares this one's models."""
        cache = self.cache.enabled if cache is None else cache
        settings: dict[str, object] = {"preset": preset}  # An inherited setting may be another backend's.
        preset, backend = preset or self.preset, backend or self.backend
        other = Stylist(preset, backend=backend, cache=cache, device=self.device, progress=self.progress)
        other.models, other._backend_settings = self.models, settings
        return other

    def transfer(
        self,
        face: Source,
        hair: Source | None = None,
        *,
        shape: Source | None = None,
        structure: Source | None = None,
        appearance: Source | None = None,
        color: str | None = None,
        roots: str | None = None,
        ends: str | None = None,
        highlights: str | None = None,
        length: str | None = None,
        fringe: Source | None = None,
        beard: Source | None = None,
        mask: PhotoSource | None = None,
        strokes: Strokes | None = None,
        bald: bool = False,
        strength: float = 1,
        face_index: int | None = None,
        hair_index: int | None = None,
        seed: int = 0,
        composite: bool = True,
        stages: bool = False,
        watch: Watcher | None = None,
    ) -> Result:
        """The face photo wearing `hair`. Any photo may be an embedding or codes, or their file's path.

        `watch` is called with each `Progress`, and cancels the transfer by raising.
        """
        references = (hair, shape, structure, appearance)
        controls = Controls(
            *references, color, mask, strokes, bald, strength, face_index, hair_index, seed, composite,
            roots=roots, ends=ends, highlights=highlights, length=length, fringe=fringe, beard=beard,
        )  # fmt: skip
        with open_progress_bar(self.progress) as update_bar:
            plan = self.plan_transfer(face, controls, stages, update_bar if watch is None else watch)
            target = self._fit_target(plan)
            backend = self._select_backend(plan)
            (plan,) = backend.add_embeddings([plan])
            (output,) = backend.draw_hair([plan], [target])
            edit = self._composite_layer(plan, target, output)
            return self._paste_edit(plan, target, output, edit)

    def blend(self, face: Source, hair: Source | None = None, **controls: Any) -> Result:
        """`transfer` for embeddings and codes, which need no face detection and no inversion."""
        return self.transfer(face, hair, **controls)

    def align(
        self,
        face: Source,
        hair: Source | None = None,
        *,
        shape: Source | None = None,
        structure: Source | None = None,
        mask: PhotoSource | None = None,
        strokes: Strokes | None = None,
        bald: bool = False,
        face_index: int | None = None,
        hair_index: int | None = None,
        watch: Watcher | None = None,
    ) -> Codes:
        """The codes of the face's crop with the new hair, from the latent backend's align and blend steps."""
        indices: dict[str, Any] = {"face_index": face_index, "hair_index": hair_index}
        controls = Controls(hair, shape, structure, mask=mask, strokes=strokes, bald=bald, **indices)
        stylist = self.using(backend="latent")
        with open_progress_bar(self.progress) as update_bar:
            plan = stylist.plan_transfer(face, controls, watch=update_bar if watch is None else watch)
            return stylist.align_batch([plan])[0][2]

    def render(self, codes: Codes) -> Image.Image:
        """The generator's image of `codes`."""
        return to_pil_image(self.resolve(codes).render(self.models.generator))

    def resolve(self, codes: Codes) -> Codes:
        """Codes of the same image whose `features` are the whole of F."""
        check_type("codes", codes, Codes, "Codes, such as an embedding's .codes")
        return codes.resolve(self.models.generator)

    def sheet(self, face: Source, references: Sequence[Source], **controls: Any) -> Image.Image:
        """A grid of the face with each reference's hair in each of `colors`, beside the unchanged face.

        A bad reference gets blank tiles, and its error goes to `on_error` or the log.
        """
        return render_comparison(self.prepare_reference, self.transfer, face, references, **controls)

    def list_faces(self, photo: PhotoSource) -> list[FaceLocation]:
        """Every face, the largest first. A photo without one raises a NoFaceError."""
        return [FaceLocation.from_face(*x) for x in enumerate(self.detect_faces(read_photo(photo)))]

    def crop(self, photo: PhotoSource, index: int | None = None, size: int = 1024) -> Image.Image:
        """The FFHQ crop of one face. Beyond the photo's edge, it is padded with a smooth fill."""
        check_integer("size", size, minimum=1)
        face = select_face(self.detect_faces(read_photo(photo)), index)
        return to_pil_image(extract_aligned_crop(face.photo, face.frame, size))

    def segment(self, photo: PhotoSource) -> Image.Image:
        """CelebAMask-HQ ids for everyone in the photo, as a palette image of the photo's size."""
        return to_label_image(label_photo(self.detect_faces(read_photo(photo)), self.models.parser))

    def prepare(self, photo: Source, index: int | None = None, labels: np.ndarray | None = None) -> Head:
        """One face, cropped and parsed, to pass instead of its photo. A label map can replace the parser."""
        check_type("labels", labels, np.ndarray | None, "an array of class ids")
        return self._sources.parse_source(read_source(photo), index, {}, labels)[0]

    def embed(self, photo: Source, index: int | None = None) -> Embedding:
        """Invert one face. For codes, the result is their render with those codes."""
        head, embedding = self._sources.parse_source(source := read_source(photo), index, {})
        return self.embed_batch([head])[0] if embedding is None or embedding is source else embedding

    def reconstruct(self, embedding: Embedding) -> Image.Image:
        """The generator's own image of an embedded crop."""
        check_type("embedding", embedding, Embedding, "an Embedding")
        return self.render(embedding.named_codes)

    # The methods below serve the batch runner, the metrics and the service; the API docs do not list them.

    def prepare_reference(
        self, photo: Source, index: int | None = None, labels: np.ndarray | None = None
    ) -> Head:
        """`prepare` that also accepts hair without a face; `plan_transfer` checks it against its role."""
        return self._sources.parse_source(read_source(photo), index, {}, labels, requires_face=False)[0]

    def detect_faces(self, photo: Photo) -> list[Face]:
        return self._parser.detect_faces(photo)

    def parse_face(self, face: Face) -> Head:
        return self._parser.parse_head(face)

    def resolve_embedding(self, source: Embedding | Codes) -> Embedding:
        return self._sources.resolve_embedding(source)

    def plan_transfer(
        self, face: Source, controls: Controls, stages: bool = False, watch: Watcher | None = None
    ) -> Plan:
        """Read, crop and parse. Every error in the inputs is raised here, before the slow stages."""
        if face is None:
            raise SettingError("face must be a photo, an Embedding or Codes, not None")
        if watch is not None and not callable(watch):
            raise SettingError(f"watch must be a function, not {type(watch).__name__}")
        reject_unused_settings(self.backend, self._backend_settings)
        monitor = Monitor(watch)
        with time_stage("read", monitor.seconds):
            given = {"face": face} | select_photos(vars(controls))
            sources = {role: read_source(x, role) for role, x in given.items()}
        indices = {"face": controls.face_index, "hair": controls.hair_index}
        heads, embeddings = self._sources.parse_sources(sources, indices, monitor.seconds)
        check_heads(style := Style.from_controls(controls, heads))
        if controls.beard is not None:
            with time_stage("beard", monitor.seconds):
                head = edit_beard(style, lambda: self.models.optimiser, self._sources.parse_crop)
            style = style.replace_face(head)
        return Plan(style, embeddings, monitor, stages, controls.composite)

    def preload_models(self) -> None:
        """Start loading the generator in a thread, if the backend uses it."""
        if self.backend == "latent":
            self.models.preload_generator()

    def embed_batch(self, heads: list[Head]) -> list[Embedding]:
        return embed_heads(heads, self.models.optimiser, PRESETS[self.preset].embed, self.cache)

    def align_batch(self, plans: Sequence[Plan]) -> list[tuple[Plan, Target, Codes]]:
        """For each plan: the plan with its embeddings, its target, and the face's codes aligned to that."""
        # No photo is composited over the render, so the identity and the hair need both embeddings' F.
        preset = replace(PRESETS[self.preset], embeds_face=True, blends_reference=True)
        backend = replace(self._latent_backend, preset=preset)

        def align_chunk(chunk: Sequence[Plan]) -> list[tuple[Plan, Target, Codes]]:
            targets = [self._fit_target(plan) for plan in chunk]
            codes = [
                x.to_codes(self.models.generator) for x in backend.compute_codes(chunk, targets)[1].split()
            ]
            return list(zip(chunk, targets, codes, strict=True))

        return map_chunks_parallel(align_chunk, backend.add_embeddings(plans), self.device)

    def transfer_batch(self, plans: Sequence[Plan]) -> list[Result]:
        """The stages of `transfer` on several plans, which share the optimiser's batches."""

        def transfer_chunk(chunk: Sequence[Plan]) -> list[Result]:
            targets = [self._fit_target(plan) for plan in chunk]
            outputs = backend.draw_hair(chunk, targets)
            edits = map(self._composite_layer, chunk, targets, outputs, strict=True)
            return list(map(self._paste_edit, chunk, targets, outputs, edits, strict=True))

        results: dict[Plan, Result] = {}
        for backend in dict.fromkeys(map(self._select_backend, plans)):
            group = [plan for plan in plans if self._select_backend(plan) == backend]
            chunks = map_chunks_parallel(transfer_chunk, backend.add_embeddings(group), self.device)
            results |= zip(group, chunks, strict=True)
        return [results[plan] for plan in plans]

    def preview_transfer(self, plan: Plan) -> tuple[Image.Image, Target, BackendOutput]:
        """The stages of `transfer`, composited at a small size."""
        backend = self._select_backend(plan)
        (plan,) = backend.add_embeddings([plan])
        target = self._fit_target(plan)
        (output,) = backend.draw_hair([plan], [target])
        return self.models.compositor.render_preview(target, output.layer), target, output

    @cached_property
    def _parser(self) -> CachedParser:
        models = self.models
        return CachedParser(
            lambda: models.face_detector, lambda: models.parser, models.parsing_key, self.cache
        )

    @cached_property
    def _sources(self) -> SourceParser:
        models = self.models
        return SourceParser(self._parser, lambda: models.generator, self.backend == "latent")

    @cached_property
    def _latent_backend(self) -> LatentBackend:
        preset = PRESETS[self.preset]
        return LatentBackend(
            self.models.optimiser,
            self.models.parser,
            preset,
            self.cache,
            self.models.compositor.render_preview,
        )

    @cached_property
    def _michigan_backend(self) -> MichiganBackend:
        return MichiganBackend(self.models.michigan, self.device)

    def _select_backend(self, plan: Plan) -> Backend:
        """A change of colour alone keeps the photo's strands, so it needs no generator."""
        if self.backend == "warp" or plan.style.is_colour_only:
            return WarpBackend()
        return self._latent_backend if self.backend == "latent" else self._michigan_backend

    def _fit_target(self, plan: Plan) -> Target:
        with time_stage("target", plan.monitor.seconds):
            target = fit_target(plan.style, self.models.fit, self.models.amodal)
        plan.monitor.report_progress(
            "target", 0.05, lambda: self.models.compositor.render_preview(target, render_sketch(target))
        )
        return target

    def _composite_layer(self, plan: Plan, target: Target, output: BackendOutput) -> Edit:
        plan.monitor.report_progress("composite", 0.9)
        with time_stage("composite", plan.monitor.seconds):
            if not plan.is_composited:
                return self.models.compositor.build_opaque_edit(target, output.layer)
            return self.models.compositor.composite_layer(
                target, output.layer, get_working_resolution(target.face)
            )

    def _paste_edit(self, plan: Plan, target: Target, output: BackendOutput, edit: Edit) -> Result:
        face, seconds = target.face, plan.monitor.seconds
        with time_stage("paste", seconds):
            image = paste_edit(face.photo, edit, np.random.default_rng(plan.style.seed)).to_image()
            matte = to_uint8(edit.matte), edit.grid
            labels = compute_target_labels(target), face.view.get_grid(PARSE_RESOLUTION)
        stages = _render_input_stages(plan.style) | output.stage_images if plan.renders_stages else {}
        stages |= {"4-target": to_label_image(labels[0]), "7-composite": image} if stages else {}
        return Result(
            image,
            seconds,
            dict(sorted(stages.items())),
            plan.embeddings,
            matte,
            labels,
            face.photo.pixels.shape,
            output.codes,
        )
