"""The values of the `color` control: hairdressers' names, salon codes and CSS colours."""

from contextlib import suppress

from PIL import ImageColor

from hairstyle.core.arguments import check_type
from hairstyle.core.errors import SettingError
from hairstyle.core.names import format_suggestions, split_words
from hairstyle.fitting.salon_codes import mix_shade, parse_salon_code

OWN_COLOUR = "own"
# The page's swatches, in order. Each value is a hex code or a salon code.
HAIR_COLOURS = {
    "black": "#1d1917",
    "dark brown": "3N",
    "chocolate": "#402a20",
    "brown": "#5a3d2b",
    "chestnut": "#573524",
    "light brown": "6N",
    "caramel": "#7f5f45",
    "dark blonde": "7N",
    "honey blonde": "#9c7e5b",
    "ash blonde": "8.1",
    "blonde": "#a4886c",
    "platinum": "#c4b5a3",
    "strawberry blonde": "#ab7d5b",
    "ginger": "#8c5a3a",
    "copper": "#7d4931",
    "auburn": "#633622",
    "red": "#722c21",
    "mahogany": "#4a2520",
    "burgundy": "#422027",
    "grey": "#979592",
    "silver": "#b4b5b8",
    "white": "#dcdad6",
}
OTHER_COLOURS = {
    "jet black": "#121113",
    "blue black": "#14161f",
    "espresso": "#2c1e18",
    "brunette": "4N",
    "mocha": "5.8",
    "chocolate brown": HAIR_COLOURS["chocolate"],
    "chestnut brown": HAIR_COLOURS["chestnut"],
    "toffee": "7.38",
    "bronde": "7.03",
    "honey": HAIR_COLOURS["honey blonde"],
    "sandy blonde": "8B",
    "dirty blonde": "7.01",
    "champagne": "10B",
    "platinum blonde": HAIR_COLOURS["platinum"],
    "rose gold": "#c48f7f",
    "dark auburn": "4.46",
    "light auburn": "6.46",
    "copper red": "6.46",
    "dark red": "#5e1c18",
    "cherry red": "#7d1622",
    "wine": HAIR_COLOURS["burgundy"],
    "plum": "#4b2239",
    "dark grey": "#5c5b5a",
    "light grey": "#b9b8b5",
}
# Names such as "light ash brown" combine a depth, a tone and a base.
DEPTH_LEVELS = {
    "brown": {"darkest": 2, "dark": 3, "medium": 4, "": 5, "light": 6},
    "blonde": {"dark": 7, "medium": 8, "": 9, "light": 10, "lightest": 11},
}
TONE_ADJECTIVES = {
    **{tone: tone for tone in ("natural", "ash", "pearl", "beige", "copper", "red", "mahogany", "violet")},
    **{"": "natural", "cool": "ash", "golden": "gold", "warm": "gold"},
}
NAMED_COLOURS = {
    " ".join(f"{depth} {adjective} {base}".split()): mix_shade(level, [tone])
    for base, levels in DEPTH_LEVELS.items()
    for depth, level in levels.items()
    for adjective, tone in TONE_ADJECTIVES.items()
} | {
    name: parse_salon_code(code) or ImageColor.getrgb(code)
    for name, code in (HAIR_COLOURS | OTHER_COLOURS).items()
}
_COLOURS_BY_KEY = {name.replace(" ", ""): rgb for name, rgb in NAMED_COLOURS.items()}


def is_own_colour(colour: str | None) -> bool:
    return colour is not None and split_words(colour) == [OWN_COLOUR]


def parse_colour(colour: str, control_name: str = "color") -> tuple[int, ...] | None:
    """sRGB in 0..255, or None for `own`. A hair colour's name overrides the same name in CSS."""
    check_type(control_name, colour, str, "a name or a hex code such as '#8b3a1e'")
    if is_own_colour(colour):
        return None
    key = "".join(split_words(colour))
    if rgb := _COLOURS_BY_KEY.get(key) or parse_salon_code(colour):
        return rgb
    with suppress(ValueError):
        if max(rgb := ImageColor.getrgb(key if key.isalpha() else colour.strip())[:3]) <= 255:
            return rgb
    suggestions = format_suggestions(colour, [*NAMED_COLOURS, OWN_COLOUR, *ImageColor.colormap])
    raise SettingError(
        f"{colour!r} is not a colour{suggestions}; "
        "give a name, a salon code such as 6N or 7.43, or a hex code such as '#8b3a1e'"
    )
