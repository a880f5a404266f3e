"""Generate the built-in styles: `python -m pipelines.styles`."""

import json
from dataclasses import asdict

import click

from hairstyle.core.catalogue import STYLE_DIRECTORY, BuiltInStyle, format_style_id
from hairstyle.fitting.checks import reject_profile, require_crown
from hairstyle.fitting.lower_face import require_beard
from hairstyle.imaging.conversion import to_pil_image
from hairstyle.imaging.io import encode_image
from hairstyle.studio.photos import compute_hair_colour
from hairstyle.stylist import Stylist
from pipelines.faces import generate_face

SIDE, TRUNCATION = 768, 0.8
# The seed, the name, the model-labelled length, texture and colour name,
# and, for a colour that the generator does not produce, a dye. A face has a beard if the name says so.
STYLE_SPECS = (
    (52, "Big curls", "medium", "curly", "dark brown"),
    (95, "Blonde waves", "long", "wavy", "blonde"),
    (69, "Brown bob", "medium", "straight", "brown"),
    (192, "Short coils", "short", "coily", "black"),
    (117, "Centre parting", "long", "straight", "brown"),
    (41, "Platinum bob", "medium", "straight", "platinum blonde"),
    (45, "Dark quiff", "short", "straight", "black"),
    (100, "Red fringe", "long", "straight", "red"),
    (207, "Afro", "medium", "coily", "black"),
    (88, "Straight black", "long", "straight", "black"),
    (3, "Grey sweep", "short", "straight", "grey"),
    (78, "Blunt fringe", "medium", "straight", "dark blonde"),
    (99, "Soft curls", "medium", "curly", "dark brown"),
    (237, "Tousled", "short", "wavy", "light brown"),
    (42, "Rose", "long", "straight", "pink", "#c9718f"),
    (123, "Short afro", "short", "coily", "black"),
    (233, "Silver", "medium", "straight", "grey"),
    (160, "Long chestnut", "long", "straight", "chestnut brown"),
    (98, "Pixie", "short", "straight", "black"),
    (62, "Greying coils", "short", "coily", "black"),
    (61, "Auburn layers", "medium", "straight", "auburn red"),
    (198, "Sandy waves", "short", "wavy", "dark blonde"),
    (170, "Dark waves", "long", "wavy", "black"),
    (229, "Close crop", "short", "straight", "black"),
    (140, "Shag", "medium", "wavy", "dark blonde"),
    (127, "Blue bob", "medium", "straight", "blue", "#35568f"),
    (56, "Dark curls", "medium", "curly", "dark brown"),
    (193, "Blonde crop", "short", "straight", "blonde"),
    (203, "Pinned curls", "short", "coily", "black"),
    (122, "Side parting", "short", "straight", "dark brown"),
    (497, "Skin fade", "short", "straight", "dark brown"),
    (58221, "Taper fade", "short", "straight", "dark brown"),
    (55652, "Buzz cut", "short", "straight", "black"),
    (1631, "Coily crop", "short", "coily", "black"),
    (25206, "Crew cut", "short", "straight", "black"),
    (1742, "Comb over", "short", "straight", "dark brown"),
    (1294, "Ivy league", "short", "straight", "light brown"),
    (30934, "Slick back", "short", "straight", "brown"),
    (24574, "Curtains", "short", "straight", "dark brown"),
    (4479, "Textured crop", "short", "straight", "ginger"),
    (53062, "Caesar", "short", "straight", "grey"),
    (771, "Grey waves", "short", "wavy", "grey"),
    (15193, "Full beard", "short", "curly", "dark brown"),
    (4452, "Boxed beard", "short", "straight", "black"),
    (1478, "Short beard", "short", "straight", "brown"),
    (1128, "Stubble beard", "short", "straight", "black"),
    (50887, "Mop top with beard", "short", "wavy", "black"),
    (15211, "Loose coils", "short", "coily", "black"),
    (31419, "Coily bob", "medium", "coily", "black"),
    (4693, "Twist out", "medium", "coily", "black"),
    (20754, "Ringlets", "medium", "curly", "chestnut brown"),
    (1282, "Blonde curls", "medium", "curly", "blonde"),
    (17530, "Red curls", "long", "curly", "red"),
    (478, "Wolf cut", "medium", "wavy", "dark brown"),
    (648, "Shoulder waves", "medium", "wavy", "black"),
    (24815, "Beach waves", "long", "wavy", "blonde"),
    (29984, "French bob", "medium", "straight", "platinum blonde"),
    (49199, "Pageboy", "medium", "straight", "strawberry blonde"),
    (10856, "Feathered", "medium", "straight", "dark blonde"),
    (24512, "Lob", "medium", "straight", "strawberry blonde"),
    (38866, "Full fringe", "long", "straight", "golden blonde"),
    (1273, "Wispy fringe", "long", "straight", "auburn red"),
    (11344, "Side fringe", "long", "straight", "light brown"),
    (56864, "Long caramel", "long", "straight", "caramel brown"),
    (54688, "Sleek black", "long", "straight", "black"),
    (31185, "Blowout", "long", "wavy", "black"),
)


@click.command()
def main() -> None:
    """Generate the styles whose image is missing, and write the index, in the package's directory."""
    stylist, styles = Stylist(cache=False), []
    STYLE_DIRECTORY.mkdir(exist_ok=True)
    for seed, name, length, texture, colour_name, *dye in STYLE_SPECS:
        style = BuiltInStyle(format_style_id(name), name, length, texture, colour_name, "", "beard" in name)
        if not style.path.exists():
            image = to_pil_image(generate_face(stylist.models, seed, TRUNCATION)).resize((SIDE, SIDE))
            if dye:
                image = stylist.transfer(image, color=dye[0]).image
            style.path.write_bytes(encode_image(image, "JPEG", quality=86, subsampling=2, optimize=True))
        # Each of these raises if the file cannot serve as a reference.
        head = stylist.prepare(style.path).require_hair()
        reject_profile(head)
        require_crown(head)
        if style.beard:
            require_beard(head)
        styles.append(asdict(style) | {"colour": compute_hair_colour(head)})
    rows = ",\n".join(f"  {json.dumps(style)}" for style in styles)
    (STYLE_DIRECTORY / "styles.json").write_text(f"[\n{rows}\n]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
