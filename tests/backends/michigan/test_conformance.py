import zlib

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from hairstyle import Stylist, WeightsError
from hairstyle.backends.michigan.backend import complete_field
from hairstyle.backends.michigan.checkpoints import RELEASED_FILE_NAMES, find_files, load_networks
from hairstyle.backends.michigan.inpainter import from_colours, to_colours
from hairstyle.core.devices import has_bfloat16
from hairstyle.imaging.orientation import (
    build_released_bank,
    convert_angles_to_field,
    convert_field_to_angles,
    estimate_orientation,
)

CASES = ("michigan_generator", "michigan_orientation_inpainter", "michigan_stroke_inpainter")
NOISE = torch.tensor(
    0.5 + 0.1 * np.random.RandomState(zlib.crc32(b"noise")).standard_normal((1, 3, 512, 512))
).float()


@pytest.fixture(scope="module")
def release(conformance, save_legacy, tmp_path_factory):
    """A directory like the authors' download, its networks, and the three cases' arrays."""
    directory, (states, arrays) = (
        tmp_path_factory.mktemp("michigan"),
        zip(*map(conformance, CASES), strict=True),
    )
    (directory / "checkpoints").mkdir()
    generator = {f"module.{key}": x for key, x in states[0].items() if "num_batches" not in key}
    contents = (generator | {"unknown": torch.zeros(1)}, {"generator": states[1]}, {"generator": states[2]})
    for name, content in zip(RELEASED_FILE_NAMES, contents, strict=True):
        save_legacy(content, directory / "checkpoints" / name)
    return directory, load_networks(find_files(directory), torch.device("cpu")), *arrays


def to_nchw(x):
    return torch.atleast_3d(x).permute(2, 0, 1)[None].float()


def decode_field(levels, mask):
    return convert_angles_to_field(to_nchw(levels) * torch.pi / 255) * to_nchw(mask)


def assert_conforms(actual, expected):
    assert_close(F.adaptive_avg_pool2d(actual[0], expected.shape[-1]), expected, atol=2e-4, rtol=0)


def build_inputs(case, step=1, directions=None):
    image, reference = (to_nchw(case[f"{x}_image"]) / 127.5 - 1 for x in ("target", "reference"))
    directions = decode_field(case["orientation"], case["target_mask"]) if directions is None else directions
    full_size = (
        image,
        to_nchw(case["target_mask"]),
        directions,
        reference,
        to_nchw(case["reference_mask"]),
        NOISE,
    )
    return [x[..., ::step, ::step] for x in full_size]


def test_the_generator_at_full_size(release):
    _, networks, case, *_ = release
    float32_image = networks.generator(*build_inputs(case), networks.margin, networks.border)
    assert_conforms(float32_image, case["output_pooled"])
    assert_conforms(float32_image[..., :128, 64:192], case["output_crop"])


def test_the_generator_in_bfloat16_is_within_40_db(release):
    _, networks, case, *_ = release
    # Emulated, the full size takes minutes.
    arguments = build_inputs(case, 1 if has_bfloat16(torch.device("cpu")) else 4)
    float32_image = networks.generator(*arguments, networks.margin, networks.border)
    with torch.autocast("cpu", torch.bfloat16):
        bfloat16_image = networks.generator(*arguments, networks.margin, networks.border)
    assert 10 * torch.log10(4 / F.mse_loss(bfloat16_image, float32_image)) > 40


@pytest.mark.parametrize("name, border", [("output_small", 32), ("output_small_no_border", 0)])
def test_the_generator_at_other_sizes(release, name, border):
    _, networks, case, *_ = release
    assert_conforms(networks.generator(*build_inputs(case, 4), 2, border), case[name])


def inpaint_shape(networks, case):
    hair, known = to_nchw(case["target_mask"]), to_nchw(case["source_mask"])
    return networks.shapes.fill(to_nchw(case["orientation_rgb"]) / 255, hair * (1 - known), NOISE)


def assert_inpaints(network, case, hole, guides=None):
    colours, hair = to_nchw(case["orientation_rgb"]) / 255, to_nchw(case["target_mask"])
    raw, filled = network.predict(colours, hole, NOISE, guides), network.fill(colours, hole, NOISE, guides)
    assert_conforms(raw, case["raw_pooled"])
    assert_conforms(raw[..., :64, 64:128], case["raw_crop"])
    assert_conforms(from_colours(filled, hair), case["field_pooled"])
    assert_conforms(from_colours(filled, hair)[..., 192:320, 320:448], case["field_crop"])


def test_the_orientation_inpainter_and_the_pipeline_through_it(release):
    _, networks, generator_case, case, _ = release
    hair, known = to_nchw(case["target_mask"]), to_nchw(case["source_mask"])
    assert_inpaints(networks.shapes, case, hair * (1 - known))
    source = decode_field(case["source_orientation"], case["source_mask"])
    assert (255 * to_colours(source, known * hair) - to_nchw(case["orientation_rgb"])).abs().max() < 1.01
    expected = from_colours(inpaint_shape(networks, case), hair)
    assert (complete_field(networks, source, known, hair, NOISE) - expected).abs().mean() < 0.002
    assert_conforms(
        networks.generator(*build_inputs(generator_case, 1, expected), 2, 32),
        generator_case["pipeline_pooled"],
    )


def test_the_stroke_inpainter_alone_and_chained(release):
    _, networks, _, first, case = release
    hole, stroke = to_nchw(case["hole"]), to_nchw(case["stroke_mask"])
    guides = torch.cat([to_nchw(case["stroke_rgb"]) / 255, stroke], 1)
    assert_inpaints(networks.strokes, case, hole, guides)
    chained = networks.strokes.fill(inpaint_shape(networks, first), hole, NOISE, guides)
    assert_conforms(from_colours(chained, to_nchw(case["target_mask"])), case["chained_field_pooled"])


def test_dense_orientation(conformance):
    case = conformance("michigan_orientation", has_weights=False)[1]
    grey, mask = case["image"], to_nchw(case["mask"])
    images = {"orientation": [grey] * 3, "orientation_colour": [grey, grey.flip(0), grey.flip(1)]}
    for name, channels in images.items():
        angles = convert_field_to_angles(
            estimate_orientation(torch.stack(channels)[None].float(), mask, build_released_bank())
        )
        difference = ((angles * 255 / torch.pi).floor() - to_nchw(case[name])) % 255
        assert (torch.minimum(difference, 255 - difference)[mask > 0] <= 1).float().mean() >= 0.99


def test_the_released_networks_edit_only_the_hair_region(release, embeddings):
    image = Stylist(backend="michigan", michigan=release[0]).blend(*embeddings).image
    changed = (np.array(image) != embeddings[0].head.photo.pixels).any(-1)
    assert changed[:300].mean() > 0.3 and not changed[620:760, 440:580].any()


def test_code_in_a_checkpoint_never_runs(tmp_path, save_legacy, malicious_object):
    save_legacy({"generator": malicious_object}, tmp_path / RELEASED_FILE_NAMES[0])
    with pytest.raises(WeightsError, match="more than weights"):
        load_networks([tmp_path / name for name in RELEASED_FILE_NAMES], torch.device("cpu"))


def test_a_checkpoint_of_another_network_is_named(tmp_path, save_legacy):
    save_legacy({"weight": torch.zeros(3)}, tmp_path / RELEASED_FILE_NAMES[0])
    with pytest.raises(WeightsError, match=f"{RELEASED_FILE_NAMES[0]}: not the MichiGAN network"):
        load_networks([tmp_path / name for name in RELEASED_FILE_NAMES], torch.device("cpu"))


def test_missing_and_damaged_files_are_named(tmp_path):
    (tmp_path / RELEASED_FILE_NAMES[0]).write_text("junk")
    with pytest.raises(WeightsError, match=f"has no {RELEASED_FILE_NAMES[1]}"):
        find_files(tmp_path)
    with pytest.raises(WeightsError, match=f"{RELEASED_FILE_NAMES[0]}: damaged"):
        load_networks([tmp_path / name for name in RELEASED_FILE_NAMES], torch.device("cpu"))
