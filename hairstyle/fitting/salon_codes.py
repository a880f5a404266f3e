"""Salon colour codes: a level of lightness, then up to three tones. The values approximate shade charts."""

import math
import re

from PIL import ImageColor

# Natural hair from level 1, black, to 10, lightest blonde. Levels 11 and 12 are high-lift blondes.
LEVELS = (
    *("#171413", "#221a17", "#2f231d", "#3e2d24", "#4f392c", "#634a38"),
    *("#795e46", "#907457", "#a68b6b", "#bba283", "#c8b498", "#d2c2aa"),
)
# Each tone's gains on red, green and blue.
TONE_GAINS = {
    "natural": (1, 1, 1),
    "ash": (0.94, 1, 1.14),
    "pearl": (0.97, 0.98, 1.18),
    "matt": (0.92, 1.03, 1.05),
    "beige": (0.99, 1, 1.06),
    "gold": (1.06, 1, 0.87),
    "copper": (1.13, 0.92, 0.84),
    "red": (1.18, 0.74, 0.85),
    "mahogany": (1.1, 0.85, 1),
    "violet": (0.98, 0.83, 1.22),
    "brown": (1.05, 0.96, 0.95),
}
LETTER_TONES = {
    **{"n": "natural", "a": "ash", "p": "pearl", "b": "beige", "g": "gold", "w": "gold"},
    **{"c": "copper", "k": "copper", "o": "copper", "r": "red", "m": "mahogany", "v": "violet"},
}
# Manufacturers number the tones differently, and the separator identifies the system.
DIGIT_TONES = {
    ".": ("natural", "ash", "pearl", "gold", "copper", "mahogany", "red", "matt", "brown", "pearl"),
    "/": ("natural", "ash", "matt", "gold", "copper", "mahogany", "violet", "brown", "pearl", "ash"),
    "-": ("natural", "ash", "ash", "matt", "beige", "gold", "brown", "copper", "red", "violet"),
}
TONE_WEIGHTS = (1, 0.45, 0.25)  # Of the first, second and third tone.
LUMA_WEIGHTS = (0.299, 0.587, 0.114)
# A doubled level, as in 66/46, marks a stronger dye of the same level.
CODE_PATTERN = re.compile(r"(?:(1[0-2]|[1-9])|([2-9])\2)(?:([.,/-])([0-9]{1,3})|[ .-]?([a-z]{1,3}))?")


def mix_shade(level: int, tones: list[str]) -> tuple[int, ...]:
    """sRGB in 0..255 for a `level` from 1 to 12 and keys of TONE_GAINS, the primary tone first."""
    base = ImageColor.getrgb(LEVELS[level - 1])
    strength = min(1, 1.7 - 0.11 * level)  # Light shades hold less pigment.
    rgb = [float(channel) for channel in base]
    for tone, weight in zip(tones, TONE_WEIGHTS, strict=False):
        rgb = [x * gain ** (weight * strength) for x, gain in zip(rgb, TONE_GAINS[tone], strict=True)]
    # Restores half of the change in luma, since red and violet shades look darker than their level.
    scale = math.sqrt(math.sumprod(base, LUMA_WEIGHTS) / math.sumprod(rgb, LUMA_WEIGHTS))
    return tuple(min(255, round(channel * scale)) for channel in rgb)


def parse_salon_code(code: str) -> tuple[int, ...] | None:
    """sRGB in 0..255 for a code such as 6N, 7.43 or 6/0; None if `code` is not one."""
    if not (match := CODE_PATTERN.fullmatch(code.strip().lower())):
        return None
    level, doubled_level, separator, digits, letters = match.groups("")
    if not set(letters) <= LETTER_TONES.keys():
        return None
    tones = [DIGIT_TONES[separator.replace(",", ".")][int(digit)] for digit in digits]
    return mix_shade(int(level or doubled_level), tones or [LETTER_TONES[letter] for letter in letters])
