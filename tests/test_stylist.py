from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from hairstyle import NoFaceError, NoHairError, SettingError, Stylist
from hairstyle.fitting.controls import Controls
from hairstyle.fitting.target import fit_target
from hairstyle.imaging.io import read_photo
from hairstyle.imaging.masks import erode_mask
from hairstyle.imaging.orientation import measure_orientation
from hairstyle.metrics.guards import PairHeads, compute_guard_metrics
from hairstyle.metrics.identity import IdentityDistance
from hairstyle.parsing.labels import Label


@pytest.fixture(scope="module", params=["latent", "michigan"])
def backend_stylist(stylist, request):
    return stylist.using(backend=request.param)


@pytest.fixture(scope="module")
def parse_result(stylist, embeddings):
    """A result's head, in the first example's frame."""
    return lambda image: stylist.parse_face(replace(embeddings[0].head.face, photo=read_photo(image)))


@pytest.fixture(scope="module")
def score_result(stylist, embeddings, parse_result):
    identity = IdentityDistance()

    def compute_scores(image, **controls):
        style = stylist.plan_transfer(embeddings[0], Controls(**controls)).style
        # Against the fitted outline: the examples differ in yaw, so a similarity misplaces it.
        shape = (
            style.shape
            if "mask" in controls
            else fit_target(style, stylist.models.fit, stylist.models.amodal).hair
        )
        pair = PairHeads(style.face, shape, style.structure, style.appearance)
        return compute_guard_metrics(pair, parse_result(image), identity)

    return compute_scores


def test_a_transfer_has_the_new_hair_and_the_old_face(backend_stylist, embeddings, score_result, face_path):
    score = score_result(backend_stylist.blend(*embeddings).image, hair=embeddings[1])
    # The new fringe hides the brows, which moves the descriptor; 0.6 is another person.
    assert score["shape"] > 0.8 and score["colour"] < 8 and score["identity"] < 0.5 and score["kept"] > 40
    untouched = score_result(face_path, hair=embeddings[1])
    assert untouched["shape"] < 0.7 and untouched["colour"] > 8 and untouched["identity"] == 0


@pytest.mark.parametrize(
    "preset, backend", [("standard", "latent"), ("best", "latent"), ("standard", "warp")]
)
def test_every_preset_transfers_the_hair(stylist, embeddings, score_result, preset, backend):
    score = score_result(stylist.using(preset, backend).blend(*embeddings).image, hair=embeddings[1])
    assert score["shape"] > 0.8 and score["colour"] < 8 and score["identity"] < 0.5 and score["kept"] > 40


def test_the_matte_and_labels_locate_the_new_hair(stylist, couple, embeddings):
    result = stylist.using(backend="warp").transfer(couple, embeddings[1], face_index=0)
    assert result.matte.size == result.labels.size == couple.size
    parsed_hair = np.array(stylist.segment(result.image))[:, :520] == Label.HAIR
    for hair in (np.array(result.matte) > 127, np.array(result.labels) == Label.HAIR):
        assert (hair[:, :520] & parsed_hair).sum() / (hair[:, :520] | parsed_hair).sum() > 0.85
        assert not hair[:, 680:].any()  # The second person's hair.
    assert ((np.array(result.matte) > 20) & (np.array(result.matte) < 235)).mean() > 0.005
    assert np.array(result.labels).max() < len(Label)


def test_without_compositing_the_result_is_the_generator_s_render(stylist, embeddings):
    result = stylist.blend(*embeddings, composite=False, stages=True)
    difference = np.array(result.image, int) - np.array(result.stages["6-blend"])
    assert np.abs(difference).max() <= 1
    assert np.abs(np.array(result.image, int) - embeddings[0].head.photo.pixels)[600:760, 400:620].mean() > 3


@pytest.mark.parametrize("backend", ["warp", "michigan"])
def test_an_uncomposited_image_has_the_new_hair(stylist, embeddings, score_result, backend):
    image = stylist.using(backend=backend).blend(*embeddings, composite=False).image
    score = score_result(image, hair=embeddings[1])
    assert score["shape"] > 0.7 and score["colour"] < 10


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.85, 0.65)], ids=["grey", "sepia"])
def test_new_hair_is_toned_to_a_monochrome_photo(stylist, embeddings, face_path, tint):
    grey = np.array(Image.open(face_path).convert("L").resize((256, 256)))
    result = stylist.using(backend="warp").transfer(np.uint8(grey[..., None] * tint), embeddings[1])
    hair = np.array(result.image)[np.array(result.matte) > 250].mean(0)
    assert hair / hair[0] == pytest.approx(tint, abs=0.03)


@pytest.mark.parametrize(
    "backend, name, value",
    [("warp", "generator", "stylegan2"), ("latent", "michigan", "checkpoints"), ("warp", "preset", "best")],
)
def test_a_setting_that_the_backend_does_not_read_is_refused(embeddings, backend, name, value):
    with pytest.raises(SettingError, match=f"{name} has no effect on the {backend} backend"):
        Stylist(backend=backend, **{name: value}).transfer(embeddings[0].head, bald=True)


def test_the_same_seed_gives_the_same_result_however_the_photos_arrive(
    stylist, embeddings, face_path, hair_path
):
    first = stylist.blend(*embeddings, seed=3).image
    assert Stylist("fast", cache=False).transfer(Image.open(face_path), hair=hair_path, seed=3).image == first
    assert stylist.transfer(face_path, hair=np.array(Image.open(hair_path)), seed=3).image == first
    assert stylist.blend(*embeddings, seed=4).image != first


def test_a_whole_photo_comes_back_with_the_rest_identical(stylist, couple, embeddings):
    photo = Image.new("RGB", (1500, 1300), "#8a939b")
    photo.paste(couple)
    result = stylist.transfer(photo, embeddings[1], face_index=0).image
    changed = (np.array(result) != np.array(photo)).any(-1)
    assert result.size == photo.size and changed[:700, :550].mean() > 0.15
    assert not changed[900:].any() and not changed[:, 680:].any()  # The second face starts there.
    assert not changed[385:480, 300:380].any()  # The nose and mouth.


@pytest.mark.parametrize("new_style", [False, True])
def test_a_colour_is_met_and_the_shape_and_highlights_stay(stylist, embeddings, new_style):
    face, style = embeddings[0], embeddings[1] if new_style else None
    plain = stylist.blend(face, style).image if new_style else face.head.photo.to_image()
    dyed = stylist.blend(face, style, color="#8b3a1e").image
    before, after = (np.array(stylist.segment(image)) == Label.HAIR for image in (plain, dyed))
    assert (before & after).sum() / (before | after).sum() > 0.9
    assert np.abs(np.array(dyed)[after].mean(0) - (0x8B, 0x3A, 0x1E)).max() < 15
    assert np.corrcoef(*(np.array(image.convert("L"))[before] for image in (plain, dyed)))[0, 1] > 0.6


def test_appearance_alone_takes_only_the_colour(stylist, embeddings, score_result):
    score = score_result(
        stylist.blend(embeddings[0], appearance=embeddings[1]).image, appearance=embeddings[1]
    )
    assert score["colour"] < 8 and score["shape"] > 0.9


def test_shape_alone_keeps_the_colour(backend_stylist, embeddings, score_result):
    score = score_result(backend_stylist.blend(embeddings[0], shape=embeddings[1]).image, shape=embeddings[1])
    assert score["colour"] < 8 and score["shape"] > 0.8


def test_structure_alone_changes_only_the_strands(backend_stylist, embeddings, score_result, parse_result):
    image = backend_stylist.blend(embeddings[0], structure=embeddings[1]).image
    score, before = score_result(image, structure=embeddings[1]), embeddings[0].head
    assert score["colour"] < 8 and score["shape"] > 0.85
    inside = erode_mask(before.crop_labels == Label.HAIR, 3)
    assert np.abs(parse_result(image).crop - before.crop)[inside].mean() > 0.02


def test_bald_leaves_no_hair(backend_stylist, embeddings, parse_result):
    after = parse_result(backend_stylist.blend(embeddings[0], bald=True).image)
    assert (after.labels == Label.HAIR).sum() < 0.05 * (embeddings[0].head.labels == Label.HAIR).sum()


def test_a_painted_mask_is_filled_however_it_is_saved(backend_stylist, embeddings, score_result):
    mask = np.array(backend_stylist.segment(embeddings[0].head.photo)) == Label.HAIR
    mask[300:850, 130:230] = True
    image = backend_stylist.blend(embeddings[0], mask=mask.astype(np.uint8)).image
    assert score_result(image, mask=mask)["shape"] > 0.8
    assert (
        backend_stylist.blend(embeddings[0], mask=Image.fromarray(mask.astype(np.uint8) * 255)).image == image
    )


def test_strands_follow_a_stroke(backend_stylist, embeddings, parse_result):
    def measure_crown_orientation(head):
        return measure_orientation(head.crop, head.crop_labels == Label.HAIR)[26:34, 105:150, 1].mean()

    lines = {"level": [[[380, 120], [640, 120]]], "upright": [[[x, 60], [x, 180]] for x in (440, 510, 580)]}
    orientations = {
        name: measure_crown_orientation(parse_result(backend_stylist.blend(embeddings[0], strokes=x).image))
        for name, x in lines.items()
    }
    assert orientations["level"] > 0.4 and orientations["upright"] < -0.4


def test_strength_goes_smoothly_from_the_photo_to_the_result(stylist, embeddings):
    photo = embeddings[0].head.photo.pixels.astype(int)
    changes = [np.abs(stylist.blend(*embeddings, strength=x).image - photo).mean() for x in (0, 0.3, 0.6, 1)]
    assert changes[0] == 0 and all(0.1 < step / changes[-1] < 0.6 for step in np.diff(changes))


def test_a_watcher_sees_previews_and_can_stop_the_work(stylist, embeddings):
    reports = []

    def watch(progress):
        reports.append(progress)
        if progress.stage == "blend":
            raise InterruptedError

    with pytest.raises(InterruptedError):
        stylist.blend(*embeddings, watch=watch)
    assert [x.done for x in reports] == sorted(x.done for x in reports)
    assert [x for x in reports if x.preview][-1].preview().size == (640, 640)


def test_a_reference_without_hair_is_refused(stylist, embeddings):
    head = embeddings[1].head
    bald = replace(
        head, labels=head.labels * (head.labels != Label.HAIR), hair_probabilities=0 * head.hair_probabilities
    )
    with pytest.raises(NoHairError, match=r"hair\.jpg: no hair.*--bald"):
        stylist.transfer(embeddings[0], bald)


def test_a_reference_cut_off_at_the_forehead_is_refused(stylist, embeddings, face_path):
    with pytest.raises(NoHairError, match="top of the head"):
        stylist.transfer(embeddings[0], Image.open(face_path).crop((0, 320, 1024, 1024)))


def test_a_profile_can_be_dyed_but_not_restyled(stylist, embeddings, shared):
    profile = shared / "data/figaro/images/0441.jpg"
    with pytest.raises(NoFaceError, match=r"0441\.jpg: the face is in profile"):
        stylist.transfer(profile, embeddings[1])
    assert stylist.transfer(profile, color="blue").image.tobytes() != Image.open(profile).tobytes()


@pytest.mark.parametrize(
    "settings", [{"preset": "quick"}, {"backend": "wig"}, {"device": "abacus"}, {"device": "cuda:99"}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(SettingError):
        Stylist(**settings)
