"""Scoring one method's results with models that do not depend on that method's settings."""

import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from hairstyle.batch.plan import Item
from hairstyle.batch.sources import File
from hairstyle.core.errors import HairstyleError, NoFaceError, PhotoError, require_extra
from hairstyle.core.weights import WeightsStore
from hairstyle.fitting.controls import ACCENTS
from hairstyle.imaging.io import Photo, read_photo
from hairstyle.imaging.masks import resize_image
from hairstyle.metrics.groups import assign_groups
from hairstyle.metrics.guards import PairHeads, compute_guard_metrics, paste_reference_hair
from hairstyle.metrics.identity import IdentityDistance
from hairstyle.metrics.pairs import RESULT_COLUMN, TRUTH_COLUMN, Dataset, Results, get_cell, read_file
from hairstyle.metrics.report import FORMAT, VERSION, Report
from hairstyle.metrics.restore import REFUSAL_ERROR, check_aspect_ratio, compute_restore_error
from hairstyle.metrics.summary import ScoredPair, summarise_scores
from hairstyle.parsing.head import Head
from hairstyle.parsing.parser import PARSE_RESOLUTION
from hairstyle.stylist import Stylist

# A similarity fit of the reference says nothing about the outline on a head in another pose.
OUTLINE_METRICS = ("shape", "leftover")
# A row with one of these controls has no reference to measure the metrics against.
OVERRIDDEN_METRICS = {"color": ("colour",), "mask": OUTLINE_METRICS, "bald": ("colour", *OUTLINE_METRICS)}
OVERRIDDEN_METRICS |= dict.fromkeys(ACCENTS, ("colour",)) | {"length": OUTLINE_METRICS}
# The report's name for each set distance, by feature extractor.
DISTANCE_NAMES = {
    "dinov2": {"kernel": "dinov2_kernel", "frechet": "dinov2_frechet"},
    "inception": {"frechet": "fid"},
}


def _get_index(item: Item, role: str) -> int:
    return int(item.controls.get(f"{role}_index", 0))


class Scorer:
    def __init__(self, stylist: Stylist, store: WeightsStore, skip: Collection[str], fid: bool) -> None:
        """`stylist` has the shipped landmark model and parser."""
        with require_extra("evaluate", "evaluation"):
            from hairstyle.metrics.images import ImageMetrics

            self.identity = IdentityDistance()
        self.stylist, self.image_metrics = stylist, ImageMetrics(store, stylist.device, "lpips" not in skip)
        self.extractors = ["dinov2"] * ("dinov2" not in skip) + ["inception"] * fid
        # By extractor, then by image set.
        self.features: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        # A failed download then stops the run before the transfers.
        blank = np.zeros((PARSE_RESOLUTION, PARSE_RESOLUTION, 3), np.float32)
        self.image_metrics.compare(blank, blank)
        for extractor in self.extractors:
            self.image_metrics.extract_features(blank, extractor)

    def _add_features(self, image_set: str, image: np.ndarray) -> None:
        for extractor in self.extractors:
            self.features[extractor][image_set].append(self.image_metrics.extract_features(image, extractor))

    def _parse_result(self, result: Photo, before: Head) -> Head:
        """In the face photo's frame, so that the two parses are comparable pixel by pixel."""
        if result.size != (size := before.photo.size):
            result = read_photo(result.to_image().resize(size, Image.Resampling.LANCZOS), result.name)
        return self.stylist.using(cache=False).parse_face(replace(before.face, photo=result))

    def _score_guards(self, item: Item, photos: dict[str, Photo], result: Photo) -> ScoredPair:
        pair = PairHeads.from_roles(
            {role: self.stylist.prepare(x, _get_index(item, role)) for role, x in photos.items()}
        )
        after = self._parse_result(result, pair.face)
        scores = compute_guard_metrics(pair, after, self.identity) | self.image_metrics.compare(
            after.crop, pair.face.crop
        )
        if get_cell(item, "kind") == "pose":
            scores |= dict.fromkeys(OUTLINE_METRICS, math.nan)
        for control, metrics in OVERRIDDEN_METRICS.items():
            if item.controls.get(control):
                scores |= dict.fromkeys(metrics, math.nan)
        self._add_features("transfers", after.crop)
        self._add_features("cut_and_paste", paste_reference_hair(pair.face, pair.structure))
        self._add_features("untouched", pair.face.crop)
        return ScoredPair(item.name, assign_groups(pair), scores)

    def _score_reconstruction(self, face: Photo, index: int, method: Stylist) -> dict[str, float]:
        embedding = method.embed(face, index)
        image = (
            resize_image(np.asarray(method.reconstruct(embedding)), (PARSE_RESOLUTION, PARSE_RESOLUTION))
            / 255
        )
        scores = self.image_metrics.compare(image, embedding.head.crop)
        return {f"reconstruction_{name}": score for name, score in scores.items()}

    def _compute_distances(self, real_photos: list[File]) -> dict[str, Any]:
        """From each image set to the real photos, or without those, to the untouched faces."""
        for file in real_photos if self.features else ():
            with suppress(PhotoError, NoFaceError):
                self._add_features("real", self.stylist.prepare(read_file(file), 0).crop)
        report: dict[str, Any] = {"fid": None}
        for extractor, image_sets in self.features.items():
            baseline_name = "real" if "real" in image_sets else "untouched"
            baseline = image_sets.pop(baseline_name)
            distances = {name: self.image_metrics.compare_sets(x, baseline) for name, x in image_sets.items()}
            report |= {"against": baseline_name, "photos": len(baseline)}
            for distance, key in DISTANCE_NAMES[extractor].items():
                report[key] = {name: x[distance] for name, x in distances.items()}
        self.features.clear()
        return report

    def score_results(
        self, dataset: Dataset, results: Results, method: Stylist | None, progress: bool
    ) -> Report:
        """`method`, if given, also has its reconstruction of each face scored."""
        errors, pairs, scored_count = dict(results.errors), [], 0
        for item in tqdm(dataset.items, "Measuring", leave=False, disable=None if progress else True):
            truth = dataset.truths.get(item.name)
            groups = {k: x for k, x in item.columns.items() if k.lower() not in (TRUTH_COLUMN, RESULT_COLUMN)}
            scores = {"restore": REFUSAL_ERROR} if truth else {}
            try:
                if item.name in results.files:
                    photos = {role: read_file(file) for role, file in item.photos.items()}
                    check_aspect_ratio(result := read_file(results.files[item.name]), photos["face"])
                    if truth:
                        scores["restore"] = compute_restore_error(result, photos["face"], read_photo(truth))
                        scored_count += 1
                    guards = self._score_guards(item, photos, result)
                    groups |= guards.groups
                    scores |= guards.scores | {"seconds": results.seconds.get(item.name, math.nan)}
                    if method:
                        scores |= self._score_reconstruction(photos["face"], _get_index(item, "face"), method)
                    scored_count += 1
            except (PhotoError, NoFaceError) as error:
                errors[item.name] = str(error)
            if scores:
                pairs.append(ScoredPair(item.name, groups, scores))
        if not scored_count:
            raise HairstyleError(f"no pair could be scored: {next(iter(errors.values()))}")
        return {
            "format": FORMAT,
            "version": VERSION,
            "settings": results.settings,
            "failed": errors,
            "distances": self._compute_distances(dataset.real_photos),
        } | summarise_scores(pairs)
