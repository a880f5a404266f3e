"""The metrics' values on inputs with known answers."""

import math

import numpy as np
import pytest
import torch

from hairstyle.core.weights import WeightsStore
from hairstyle.imaging.io import Photo
from hairstyle.metrics.images import ImageMetrics
from hairstyle.metrics.restore import compute_restore_error
from hairstyle.metrics.summary import ScoredPair, summarise_scores


def make_grey_photo(level, shape=(200, 100)):
    return Photo("grey", np.full((*shape, 3), level, np.uint8))


# sRGB greys 0, 119 and 255 have L* 0, 50 and 100, and 250 has 98.3.
@pytest.mark.parametrize("level, expected", [(255, 0), (250, 0), (119, 47 / 97), (0, 1)])
def test_the_restore_error_is_relative_to_the_face_photos(level, expected):
    error = compute_restore_error(
        make_grey_photo(level, (600, 300)), make_grey_photo(0), make_grey_photo(255)
    )
    assert error == pytest.approx(expected, abs=0.005)


def test_the_restore_error_is_undefined_if_the_face_is_the_truth():
    assert math.isnan(compute_restore_error(*map(make_grey_photo, (0, 9, 9))))


def test_set_distances_match_their_formulas():
    real = torch.randn(400, 4, generator=torch.Generator().manual_seed(0))
    same, shifted = (ImageMetrics.compare_sets(list(real + shift), list(real)) for shift in (0, 1))
    assert same["frechet"] == pytest.approx(0, abs=1e-4) and shifted["frechet"] == pytest.approx(4, abs=1e-3)
    assert abs(same["kernel"]) < 0.1 and shifted["kernel"] > 5


def test_psnr_has_a_data_range_of_1(stylist):
    grey = np.full((64, 64, 3), 0.5, np.float32)
    scores = ImageMetrics(WeightsStore(), stylist.device, use_lpips=False).compare(grey + 0.1, grey)
    assert scores["psnr"] == pytest.approx(20, abs=0.01)


def test_the_worst_group_is_worst_in_each_metrics_own_direction():
    rows = [("a", 0.9, 1), ("a", 0.7, math.nan), ("b", 0.9, 5), ("b", 0.9, 3), ("single", 0.1, 9)]
    summary = summarise_scores(
        [ScoredPair("", {"kind": kind}, {"shape": x, "halo": y}) for kind, x, y in rows]
    )
    assert summary["worst"] == {
        "shape": {"mean": 0.8, "group": "kind: a"},
        "halo": {"mean": 4, "group": "kind: b"},
    }
