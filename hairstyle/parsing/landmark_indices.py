"""Indices into the 68 iBUG landmarks. Left and right are the image's."""

import numpy as np

JAW_POINTS = slice(0, 17)
LEFT_EAR_POINTS, RIGHT_EAR_POINTS = slice(0, 3), slice(14, 17)  # The ends of the jaw, beside each ear.
JAW_ANGLE_POINTS = [4, 12]
CHIN_POINT = 8
BROW_POINTS = slice(17, 27)
NOSE_POINTS = slice(27, 36)
NASION_POINT, NOSE_TIP_POINT, NOSE_BASE_POINT = 27, 30, 33
EYE_POINTS = slice(36, 48)
LEFT_EYE_POINTS, RIGHT_EYE_POINTS = slice(36, 42), slice(42, 48)
MOUTH_POINTS = slice(48, 68)
MOUTH_OUTLINE_POINTS = slice(48, 60)
EYE_AND_MOUTH_POINTS = slice(36, 68)
# The index of each point in the mirror image.
MIRRORED = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40,
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1
]  # fmt: skip
