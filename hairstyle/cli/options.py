"""Options that several commands share, and the Stylist that they describe."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hairstyle.core.presets import BACKENDS, DEFAULT_PRESET, PRESETS
from hairstyle.runtime import pause_garbage_collection

if TYPE_CHECKING:
    from hairstyle.stylist import Stylist

PATH = click.Path(path_type=Path, readable=False)  # The library reports unreadable paths.
INDEX = click.IntRange(min=0)
COLOUR_HELP = "The hair colour: own, a name (ash blonde), a salon code (6N, 7.43) or a hex code ('#8b3a1e')."
Decorator = Callable[[Any], Any]


def combine_decorators(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


preset = click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    default=DEFAULT_PRESET,
    help="The trade-off between speed and quality.",
)
generator = click.option(
    "--generator", help="mobile (unless $HAIRSTYLE_GENERATOR is set), stylegan2, or a checkpoint's path."
)
michigan = click.option(
    "--michigan",
    type=PATH,
    metavar="DIR",
    help="A directory with MichiGAN's three files, instead of the shipped model.",
)
backend = click.option(
    "--backend", type=click.Choice(BACKENDS), default="latent", help="The method that renders the hair."
)
weights = click.option(
    "--weights",
    type=PATH,
    metavar="DIR",
    help="The directory for downloaded models, instead of the user cache.",
)
parsing = combine_decorators(
    click.option(
        "--landmarks",
        help="dlib, a path to dlib's 68-point model, or face-alignment, instead of the default.",
    ),
    click.option(
        "--segmenter",
        type=PATH,
        nargs=2,
        metavar="CONFIG WEIGHTS",
        help="A detectron2 Mask R-CNN, instead of the default.",
    ),
    click.option("--device", default="auto", help="A PyTorch device, such as cpu or cuda:1."),
)
no_cache = click.option(
    "--no-cache",
    "cache",
    flag_value=False,
    default=True,
    show_default=False,
    help="Neither read nor write cached crops, parses and latent codes.",
)
latent = combine_decorators(preset, generator, parsing, no_cache, weights)
stylist = combine_decorators(backend, michigan, latent)

face = click.option("--face", type=PATH, required=True, help="The photo to restyle, or its embedding.")
face_index = click.option("--face-index", type=INDEX, help="The face's index by size; the largest is 0.")
hair_index = click.option("--hair-index", type=INDEX, help="The face's index in the hair photo.")
seed = click.option("--seed", type=INDEX, default=0, help="The same seed gives the same result.")
shape = click.option("--shape", type=PATH, help="Take the cut from this photo, without its colour.")
mask = click.option("--mask", type=PATH, help="The hair's outline, painted over the face photo.")
attribute_references = combine_decorators(
    shape,
    click.option("--structure", type=PATH, help="Take the strand orientation and texture from this photo."),
    click.option("--appearance", type=PATH, help="Take the hair's colours from this photo."),
    click.option("--fringe", type=PATH, help="Add this photo's fringe, in the hair's colour."),
    click.option("--beard", type=PATH, help="Take the beard from this photo; none shaves the face."),
    click.option("--length", help="ears, chin, shoulder, or a change such as -10cm or +5cm."),
)
strength = click.option("--strength", default=1.0, help="Interpolate from the old hair, 0, to the new, 1.")
accents = combine_decorators(
    click.option("--roots", help="The colour near the scalp; it takes what --color takes."),
    click.option("--ends", help="The colour that the hair fades to along its length, likewise."),
    click.option("--highlights", help="The colour of scattered locks, likewise. --seed selects them."),
)
attributes = combine_decorators(
    attribute_references, click.option("--color", help=COLOUR_HELP), accents, strength
)
no_composite = click.option(
    "--no-composite",
    "composite",
    flag_value=False,
    default=True,
    show_default=False,
    help="Write the backend's own image, without compositing it with the photo.",
)
bald = click.option("--bald", is_flag=True, help="Remove the hair.")


def create_output_file_option(suffixes: str) -> Decorator:
    description = f"A {suffixes}; by default a new file in the current directory."
    return click.option("-o", "--output", type=PATH, help=description)


def create_output_directory_option(**settings: Any) -> Decorator:
    return click.option("-o", "--output", type=PATH, metavar="DIR", help="The output directory.", **settings)


def create_stylist(settings: dict[str, Any]) -> Stylist:
    """Build a Stylist, removing its arguments from `settings`."""
    with pause_garbage_collection():
        from hairstyle.stylist import Stylist

    names = (
        "preset",
        "backend",
        "cache",
        "generator",
        "michigan",
        "landmarks",
        "segmenter",
        "device",
        "weights",
    )
    return Stylist(progress=True, **{name: settings.pop(name) for name in names if name in settings})
