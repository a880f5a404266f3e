from dataclasses import replace

import numpy as np
import pytest

from hairstyle.fitting.pose import estimate_yaw, should_mirror
from hairstyle.fitting.reference import WarpedReference
from hairstyle.fitting.warp import fit_warp
from hairstyle.imaging.io import read_photo
from hairstyle.imaging.transform import SimilarityTransform, resample_image
from hairstyle.parsing.labels import Label


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


def warp_hair(stylist, face, reference):
    warp = fit_warp(face, reference, stylist.models.fit)
    return WarpedReference(reference, warp).hair_probabilities > 0.5


def test_a_copy_of_the_head_is_hardly_deformed(stylist, embeddings):
    head = embeddings[1].head
    assert compute_iou(warp_hair(stylist, head, replace(head)), head.labels == Label.HAIR) > 0.93


@pytest.fixture(scope="module")
def london_heads(stylist, shared):
    directory = shared / "data/london/val"
    return {view: stylist.prepare(directory / f"005_{view}.webp") for view in ("front", "left", "right")}


@pytest.mark.parametrize("face, reference", [("front", "left"), ("right", "front"), ("right", "left")])
def test_hair_from_another_pose_covers_the_true_hair(stylist, london_heads, face, reference):
    face, reference = london_heads[face], london_heads[reference]
    assert compute_iou(warp_hair(stylist, face, reference), face.labels == Label.HAIR) > 0.65


def test_the_fit_between_two_people_keeps_the_style_s_outline(stylist, embeddings):
    face, reference = (embedding.head for embedding in embeddings)
    grid = SimilarityTransform.fit_points(face.points, reference.points)
    aligned = resample_image(reference.hair_probabilities, grid, face.labels.shape) > 0.5
    assert compute_iou(warp_hair(stylist, face, reference), aligned) > 0.68


def test_only_a_reference_that_faces_the_other_way_is_mirrored(london_heads):
    front, left, right = london_heads.values()
    assert estimate_yaw(left.face.landmarks) * estimate_yaw(right.face.landmarks) < -0.2
    assert should_mirror(left, right) and not should_mirror(front, right) and not should_mirror(left, left)


def test_the_view_extends_to_the_ends_of_long_hair(stylist, embeddings, tmp_path):
    head = embeddings[1].head
    pixels, labels = np.full((768, 256, 3), 128, np.uint8), np.zeros((768, 256), np.uint8)
    pixels[:256], labels[:256] = head.photo.downscale(256).pixels, head.labels
    labels[100:700, 30:70] = Label.HAIR
    long_haired = stylist.prepare(photo := read_photo(pixels), labels=labels)
    result = stylist.transfer(long_haired, color="blue")
    assert (np.array(result.image) != photo.pixels)[660:690, 40:60].any(-1).all()
    replace(embeddings[1], head=long_haired).save(path := tmp_path / "long.safetensors")
    assert embeddings[1].load(path).head.view == long_haired.view


@pytest.mark.parametrize("is_hidden", [False, True])
def test_the_hair_follows_a_wider_jaw_only_if_that_is_visible(stylist, embeddings, is_hidden):
    reference = embeddings[1].head
    landmarks = reference.face.landmarks.copy()
    landmarks[:17] += 0.1 * (landmarks[:17].real - 0.5)
    labels = np.full_like(reference.labels, Label.HAIR if is_hidden else Label.BACKGROUND)
    labels[100:220, 75:180] = Label.SKIN
    face = replace(reference, face=replace(reference.face, landmarks=landmarks), labels=labels)
    flow = fit_warp(face, reference, stylist.models.fit).flow[reference.labels == Label.HAIR]
    assert abs(flow).mean() < 0.001 if is_hidden else abs(flow).mean() > 0.007
