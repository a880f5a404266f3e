"""Interpolation and files, on a small StyleGAN2 with random weights."""

import io
import stat
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open

from hairstyle import Codes, Embedding, EmbeddingError, OutputError, SettingError
from hairstyle.generators.stylegan2 import StyleGAN2
from hairstyle.inversion import codes as codes_module
from hairstyle.inversion.barbershop import MAX_ARRAY_BYTES
from hairstyle.inversion.sources import decode_latent_source

ROW_COUNT, WIDTH = 10, 6
W_PLUS = np.zeros((ROW_COUNT, 512), np.float32)
SEEDS, WEIGHTS = st.integers(0, 1000), st.floats(0, 1)


@pytest.fixture(scope="module")
def generator():
    with torch.random.fork_rng([]), pytest.MonkeyPatch.context() as patch:
        torch.manual_seed(0)
        patch.setattr(codes_module, "autocast_bfloat16", lambda device: torch.no_grad())  # For float32.
        yield StyleGAN2([8, 8, 6, WIDTH, 4], mapping_layers=1).eval().requires_grad_(False)


def create_codes(seed, has_features=True, **keywords):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((WIDTH + 3, 32, 32)) if has_features else None
    return Codes(rng.standard_normal((ROW_COUNT, 512)), features, **keywords)


def encode_archive(save=np.savez, **arrays):
    save(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def encode_array(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-4)


CODES = st.builds(create_codes, SEEDS, st.booleans())
NESTED_CODES = CODES | st.builds(Codes.lerp, CODES, CODES, WEIGHTS)


@settings(max_examples=25)
@given(NESTED_CODES, NESTED_CODES, WEIGHTS)
def test_lerp_interpolates_w_plus_and_the_residual_of_f(generator, start, end, weight):
    def compute_residual(codes):
        return codes.resolve(generator).features - Codes(codes.w_plus).resolve(generator).features

    mixed = start.lerp(end, weight)
    assert_close(mixed.w_plus, (1 - weight) * start.w_plus + weight * end.w_plus)
    assert_close(compute_residual(mixed), compute_residual(start).lerp(compute_residual(end), weight))


def test_the_ends_of_a_lerp_are_its_inputs():
    start, end = create_codes(0), create_codes(1)
    assert start.lerp(end, 0).compute_digest() == start.compute_digest()
    assert start.lerp(end, 1).compute_digest() == end.compute_digest()


@settings(max_examples=20)
@given(NESTED_CODES, NESTED_CODES, WEIGHTS)
def test_a_mask_limits_the_change_of_f(generator, start, end, weight):
    mask = np.zeros((256, 256), bool)
    mask[:64] = True
    masked, unmasked = (start.lerp(end, weight, x).resolve(generator) for x in (mask, None))
    assert_close(masked.features[:, :8], unmasked.features[:, :8])
    assert_close(masked.features[:, 8:], start.resolve(generator).features[:, 8:])
    assert_close(masked.w_plus, start.w_plus.lerp(end.w_plus, weight / 4))


def test_every_type_of_mask_gives_the_same_codes():
    mask, start, end = np.tri(64, dtype=bool)[::-1], create_codes(0), create_codes(1)
    masks = [mask, np.uint8(mask), np.uint8(mask) * 255, Image.fromarray(mask), torch.tensor(mask * 1.0)]
    assert len({start.lerp(end, 0.7, x).compute_digest() for x in masks}) == 1


def test_repeated_lerps_do_not_accumulate_terms():
    mixed, end = create_codes(0), create_codes(1)
    for _ in range(100):
        mixed = mixed.lerp(end, 0.03)
    assert len(mixed.feature_terms) == 3


def test_codes_do_not_share_memory_with_their_arguments():
    codes = Codes(w_plus := torch.zeros(ROW_COUNT, 512, requires_grad=True))
    codes.w_plus.add_(1)
    assert not w_plus.any()


@pytest.mark.parametrize(
    "message, call",
    [
        (r"w_plus must have the shape \(rows, 512\)", lambda: Codes(W_PLUS[None])),
        ("w_plus must be a tensor", lambda: Codes([[0.0] * 512])),
        ("w_plus must be finite", lambda: Codes(np.full((1, 512), 1e300))),
        (r"features must have the shape \(channels, 32, 32\)", lambda: Codes(W_PLUS, torch.zeros(4, 16, 16))),
        ("other must be Codes", lambda: Codes(W_PLUS).lerp(W_PLUS, 0.5)),
        ("other has w_plus of shape", lambda: Codes(W_PLUS).lerp(Codes(W_PLUS[1:]), 0.5)),
        ("other belongs to", lambda: create_codes(0, generator="a").lerp(create_codes(0, generator="b"), 0)),
        ("weight must be from 0 to 1", lambda: Codes(W_PLUS).lerp(Codes(W_PLUS), float("nan"))),
        ("mask must be a square", lambda: Codes(W_PLUS).lerp(Codes(W_PLUS), 1, np.ones((3, 4)))),
        ("mask must have values", lambda: Codes(W_PLUS).lerp(Codes(W_PLUS), 1, np.full((4, 4), 13))),
    ],
)
def test_an_invalid_argument_is_named(message, call):
    with pytest.raises((SettingError, EmbeddingError), match=f"^{message}"):
        call()


@pytest.mark.parametrize(
    "codes, message",
    [
        (Codes(W_PLUS, generator="other"), "another generator"),
        (Codes(W_PLUS[:2]), "has 2 rows, but this generator takes 10"),
        (Codes(W_PLUS, torch.zeros(4, 32, 32)), "has 4 channels, but this generator takes 9"),
        (Codes(W_PLUS + 3e38), "overflows"),
    ],
)
def test_codes_that_the_generator_cannot_render_are_rejected(generator, codes, message):
    with pytest.raises(EmbeddingError, match=message):
        codes.render(generator)


@settings(max_examples=15)
@given(NESTED_CODES)
def test_safetensors_stores_any_codes_exactly(tmp_path_factory, codes):
    codes.save(path := tmp_path_factory.getbasetemp() / "codes.safetensors")
    assert Codes.load(path).compute_digest() == codes.compute_digest()


def test_version_1_has_these_entries(tmp_path):
    """Users keep these files: a change here needs a new version and a migration."""
    create_codes(0, generator="abc").lerp(create_codes(1), 0.5).save(path := tmp_path / "a.safetensors")
    with safe_open(path, "np") as file:
        assert file.metadata() == {"format": "hairstyle-codes", "version": "1", "generator": "abc"}
        assert {key: file.get_tensor(key).shape for key in file.offset_keys()} == {
            "w_plus": (10, 512),
            "features": (9, 32, 32),
            "term_weights": (3, 32, 32),
            "term_w_plus": (3, 10, 512),
        }
    assert Codes.load(path).generator == "abc" and stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(EmbeddingError, match=r"no photo; use Codes\.load"):
        Embedding.load(path)


@pytest.mark.parametrize("shape", [(1, ROW_COUNT, 512), (ROW_COUNT, 512), (1, 512), (512,)])
def test_every_npy_shape_of_barbershop_loads(generator, shape, tmp_path):
    w = np.random.default_rng(0).standard_normal(512, np.float32)
    np.save(path := tmp_path / "w.npy", np.asfortranarray(np.broadcast_to(w, shape)))
    codes = Codes.load(path).resolve(generator)
    expected = generator.synthesize(torch.from_numpy(w)[None])
    assert_close(generator.render(codes.w_plus[None], codes.features[None]), expected)


def test_an_npz_has_barbershops_layout_and_loads_exactly(tmp_path):
    (codes := create_codes(0)).save(path := tmp_path / "fs.npz")
    assert Codes.load(path).compute_digest() == codes.compute_digest()
    with np.load(path) as archive:
        entries = {key: archive[key] for key in ("latent_in", "latent_F")}
    assert np.array_equal(entries["latent_in"], codes.w_plus[None])
    assert np.array_equal(entries["latent_F"], codes.features[None, :WIDTH])
    np.savez_compressed(path, **entries)  # Barbershop's own files have no RGB skip.
    features = Codes.load(path).features
    assert torch.equal(features[:WIDTH], codes.features[:WIDTH]) and not features[WIDTH:].any()


@pytest.mark.parametrize(
    "codes, name, message",
    [
        (Codes(W_PLUS), "a.npz", "Stylist.resolve"),
        (create_codes(0).lerp(create_codes(1), 0.5), "a.npz", "Stylist.resolve"),
        (Codes(torch.zeros(16, 512), torch.zeros(512, 32, 32)), "a.npz", "the mobile generator has other"),
        (Codes(W_PLUS), "a.pt", "must end in"),
    ],
)
def test_a_format_that_cannot_hold_the_codes_is_refused_with_the_cause(codes, name, message, tmp_path):
    (path := tmp_path / name).write_text("earlier")
    with pytest.raises(OutputError, match=message):
        codes.save(path)
    assert path.read_text() == "earlier"


def test_a_pickle_is_never_loaded(malicious_object):
    array = np.array([malicious_object], object)
    for content in (encode_array(array), encode_archive(latent_in=array, latent_F=array)):
        with pytest.raises(EmbeddingError, match="pickles are never loaded"):
            decode_latent_source(content, "upload")


def test_an_oversized_array_is_refused_before_it_is_decompressed(monkeypatch):
    content = encode_archive(np.savez_compressed, latent_in=np.zeros(MAX_ARRAY_BYTES, np.uint8))
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(EmbeddingError, match="limit of 16 MiB"):
        decode_latent_source(content, "upload")


@pytest.mark.parametrize(
    "content, message",
    [
        (b"text", "neither safetensors"),
        (encode_archive(latent_in=W_PLUS), "has no latent_F"),
        (encode_archive(latent_in=W_PLUS, latent_F=np.zeros((1, 2, 8, 8))), "latent_F must have the shape"),
        (encode_array(np.zeros((2, 3, 512))), "w_plus must have the shape"),
        (
            encode_array(W_PLUS).replace(b"(10, 512), }" + 9 * b" ", b"(10000000000, 512), }"),
            "cannot reshape",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "file",
)
def test_an_invalid_file_is_refused_with_the_cause(content, message):
    with pytest.raises(EmbeddingError, match=f"^upload: .*{message}"):
        decode_latent_source(content, "upload")


SMALL_FILES = [
    encode_array(W_PLUS[:1]),
    encode_archive(np.savez_compressed, latent_in=W_PLUS[:1], latent_F=np.zeros((1, 1, 32, 32))),
]


@settings(max_examples=400)
@given(st.sampled_from(SMALL_FILES), st.integers(0, 420), st.binary(min_size=1, max_size=3))
def test_a_damaged_file_is_rejected_or_harmless(content, offset, damage):
    try:
        codes = decode_latent_source(content[:offset] + damage + content[offset + len(damage) :], "upload")
        assert codes.w_plus.shape == (1, 512)
    except EmbeddingError as error:
        assert str(error).startswith("upload: ") and "\n" not in str(error)
