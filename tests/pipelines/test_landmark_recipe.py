import numpy as np
import pytest

from hairstyle.parsing.faceless import MEAN_LANDMARKS
from hairstyle.parsing.labels import Label
from hairstyle.parsing.occlusion import find_hidden_points
from pipelines.landmarks.occlusion import impute_hidden_points, overlay_hair


def test_hair_hides_a_jaw_point_unless_an_ear_is_beside_it():
    labels = np.full((200, 200), Label.SKIN, np.uint8)
    labels[:116, :46] = labels[:116, 154:] = Label.HAIR
    labels[90:116, 164:172] = Label.LEFT_EAR
    assert np.flatnonzero(find_hidden_points(labels, MEAN_LANDMARKS)).tolist() == [0, 1]


def test_hidden_points_are_imputed_from_the_visible_ones():
    scales = np.random.default_rng(0).uniform(0.85, 1.15, (60, 1))
    expected = 0.5 + scales * (MEAN_LANDMARKS - 0.5)
    is_hidden = np.zeros(expected.shape, bool)
    is_hidden[:10, :4] = True
    assert impute_hidden_points(expected + 0.05 * is_hidden, is_hidden) == pytest.approx(expected, abs=1e-3)


def test_overlaid_hair_leaves_the_eyes_and_mouth_visible():
    image, donor = np.full((96, 96, 3), 200, np.uint8), np.full((96, 96, 4), (0, 0, 0, 255), np.uint8)
    result = overlay_hair(image, 96 * MEAN_LANDMARKS, donor, np.random.default_rng(0))
    assert result[58, 48].min() > 190 and not result[58, 16].any()
