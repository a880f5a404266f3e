import numpy as np

from hairstyle.parsing.beard import detect_beard
from hairstyle.parsing.faceless import MEAN_LANDMARKS
from hairstyle.parsing.labels import Label


def test_a_short_beard_is_told_from_long_hair_beside_the_neck():
    labels = np.full((300, 200), Label.SKIN, np.uint8)
    labels[100:, :66] = labels[179:194, 66:140] = Label.HAIR
    beard = detect_beard(labels, 200 * MEAN_LANDMARKS)
    assert beard[180:192, 100].all() and not beard[200:].any()
