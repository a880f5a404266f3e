"""The values of the `length` control."""

import re

from hairstyle.core.errors import SettingError

# Each named length, as a distance below the chin in centimetres.
NAMED_LENGTHS = {"ears": -5.0, "chin": 0.5, "shoulder": 7.0}
MAX_CHANGE_CM = 60
_CHANGE = re.compile(r"([+\-\N{MINUS SIGN}\N{EN DASH}]) ?(\d+(?:[.,]\d+)?) ?cm")


def parse_length(text: str) -> tuple[float, bool]:
    """Centimetres, and whether they count from the hair's ends (true) or from the chin; down is positive."""
    name = text.strip().lower() if isinstance(text, str) else ""
    if name in NAMED_LENGTHS:
        return NAMED_LENGTHS[name], False
    if not (match := _CHANGE.fullmatch(name)):
        raise SettingError(
            f"length must be {', '.join(NAMED_LENGTHS)} or a change such as -10cm, not {text!r}"
        )
    if not 0 < (change := float(match[2].replace(",", "."))) <= MAX_CHANGE_CM:
        raise SettingError(f"length can change by more than 0 and up to {MAX_CHANGE_CM} cm, not by {text!r}")
    return change if match[1] == "+" else -change, True
