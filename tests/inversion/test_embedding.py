import stat
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from hairstyle import Embedding, EmbeddingError


@pytest.fixture
def saved_path(embeddings, tmp_path):
    embeddings[0].save(path := tmp_path / "face.safetensors")
    return path


def compute_psnr(first, second):
    error = np.subtract(*(np.array(image.resize((128, 128))) / 255 for image in (first, second)))
    return -10 * np.log10(np.mean(error**2))


def test_loading_restores_the_codes_that_reconstruct_the_crop(stylist, embeddings, saved_path, face_path):
    original, loaded, crop = embeddings[0], Embedding.load(saved_path), stylist.crop(face_path)
    assert torch.equal(loaded.w_plus, original.w_plus)
    assert torch.equal(loaded.features, original.features)
    assert (psnr := compute_psnr(stylist.reconstruct(loaded), crop)) > 20
    for name in ("w_plus", "features"):  # Either code of another face must fail the same measure.
        codes = replace(original.codes, **{name: getattr(embeddings[1].codes, name)})
        assert compute_psnr(stylist.reconstruct(replace(loaded, codes=codes)), crop) < psnr - 1


def test_a_saved_embedding_gives_the_same_result(stylist, embeddings, saved_path):
    assert stylist.blend(Embedding.load(saved_path), embeddings[1]).image == stylist.blend(*embeddings).image


def test_a_new_file_is_private(saved_path):
    assert stat.S_IMODE(saved_path.stat().st_mode) == 0o600


def test_hidden_pixels_in_an_older_file_are_dropped(saved_path):
    alpha = np.full((1024, 1024), 255, np.uint8)
    alpha[:100] = 0
    with safe_open(saved_path, "np") as file:
        save_file(
            load_file(saved_path) | {"alpha": alpha}, older := saved_path.with_stem("older"), file.metadata()
        )
    Embedding.load(older).save(older)
    pixels = load_file(older)["pixels"]
    assert (pixels[:100] == 255).all() and np.array_equal(pixels[100:], load_file(saved_path)["pixels"][100:])


def test_a_sideways_photos_embedding_keeps_its_orientation(stylist, embeddings, face_path, tmp_path):
    sideways = np.rot90(Image.open(face_path))
    replace(embeddings[0], head=stylist.prepare(sideways)).save(path := tmp_path / "sideways.safetensors")
    head = Embedding.load(path).head
    assert np.array_equal(head.photo.pixels, sideways)
    assert np.abs(head.crop - embeddings[0].head.crop).max() < 0.01


def test_version_3_has_these_entries(saved_path):
    """Users keep these files: a change here needs a new version and a migration."""
    with safe_open(saved_path, "np") as file:
        assert (file.metadata()["format"], file.metadata()["version"]) == ("hairstyle-embedding", "3")
        assert file.metadata().keys() == {"format", "version", "generator", "fitted_digest"}
    assert {key: (x.dtype.name, x.shape) for key, x in load_file(saved_path).items()} == {
        "w_plus": ("float32", (16, 512)),
        "features": ("float32", (512, 32, 32)),
        "pixels": ("uint8", (1024, 1024, 3)),
        "frame": ("float64", (2, 2)),
        "landmarks": ("float64", (68, 2)),
        "labels": ("uint8", (256, 256)),
        "hair": ("float32", (256, 256)),
        "view_limit": ("int64", (4,)),
    }


@pytest.mark.parametrize(
    "arrays, metadata, message",
    [
        ({}, {"version": "4"}, "needs a newer"),
        ({}, {"format": "pt"}, "not a hairstyle embedding"),
        ({"labels": np.zeros((3, 3), np.uint8)}, {}, "do not match"),
        ({"alpha": np.zeros((3, 3), np.uint8)}, {}, "alpha must be"),
        ({"w_plus": np.full((16, 512), np.nan)}, {}, "w_plus must be finite"),
    ],
)
def test_wrong_files_are_rejected(saved_path, arrays, metadata, message):
    with safe_open(saved_path, "np") as file:
        save_file(
            load_file(saved_path) | arrays,
            invalid_path := saved_path.with_stem("wrong"),
            file.metadata() | metadata,
        )
    with pytest.raises(EmbeddingError, match=message):
        Embedding.load(invalid_path)


@settings(max_examples=150)
@given(data=st.data())
def test_a_damaged_header_is_rejected_or_harmless(embeddings, tmp_path_factory, data):
    if not (path := tmp_path_factory.getbasetemp() / "fuzzed.safetensors").exists():
        embeddings[0].save(path)
    with path.open("r+b") as file:
        header = file.read(700)
        try:
            file.seek(data.draw(st.integers(0, len(header) - 4)))
            file.write(
                data.draw(st.binary(min_size=1, max_size=3) | st.sampled_from([b"1", b"8", b"I", b"U"]))
            )
            file.flush()
            assert Embedding.load(path).head.crop.shape == (256, 256, 3)
        except EmbeddingError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
        finally:
            file.seek(0)
            file.write(header)
