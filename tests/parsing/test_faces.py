from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from hairstyle import NoFaceError
from hairstyle.imaging.io import read_photo
from hairstyle.imaging.transform import SimilarityTransform
from hairstyle.imaging.view import CELLS, MAX_VIEW_LIMIT, extract_aligned_crop
from hairstyle.parsing.faces import Face, select_face
from hairstyle.parsing.head import BYSTANDER, label_photo, parse_head
from hairstyle.parsing.labels import Label
from hairstyle.parsing.landmark_indices import NOSE_TIP_POINT
from hairstyle.parsing.network import FACE_INSTANCE
from hairstyle.parsing.parser import PARSE_RESOLUTION, Instance, Parse, Parser


@pytest.fixture
def detector(stylist):
    return stylist.models.face_detector


@pytest.mark.parametrize("angle, side", [(0, 400), (20, 500), (-40, 500), (0, 130)])
def test_the_crop_is_found_again_in_a_larger_photo(detector, face_path, angle, side):
    photo = Image.new("RGB", (1400, 1000), "grey")
    photo.paste(Image.open(face_path).resize((side, side)), (700 - side // 2, 500 - side // 2))
    (face,) = detector.detect_faces(read_photo(photo.rotate(angle, Image.Resampling.BICUBIC)))
    assert (
        SimilarityTransform.from_centre(700 + 500j, side * np.exp(-1j * np.radians(angle))).compute_distance(
            face.frame
        )
        < 0.03
    )


def test_mask_rcnn_finds_a_face_that_dlib_misses(detector, face_path, monkeypatch):
    monkeypatch.setattr(detector, "_detect_frontal", lambda photo, side: [])
    (face,) = detector.detect_faces(read_photo(face_path))
    assert SimilarityTransform(0, 1024).compute_distance(face.frame) < 0.03


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (200, 160)])
def test_noise_has_no_face(detector, shape):
    with pytest.raises(NoFaceError, match="no face found"):
        detector.detect_faces(read_photo(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)))


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_a_rotated_photo_has_the_same_faces_in_its_own_pixels(detector, couple, quarter_turns):
    rotated = read_photo(np.rot90(couple, quarter_turns))
    faces, upright_faces = detector.detect_faces(rotated), detector.detect_faces(read_photo(couple))
    assert len(faces) == 2
    for face, upright in zip(faces, upright_faces, strict=True):
        assert face.photo is rotated and np.array_equal(face.landmarks, upright.landmarks)
        crop, expected = (extract_aligned_crop(x.photo, x.frame, 128) for x in (face, upright))
        assert np.abs(crop - expected).mean() < 0.01


def test_an_upright_photo_is_searched_once(detector, face_path, monkeypatch):
    monkeypatch.setattr(detector, "_search", search := Mock(wraps=detector._search))
    assert (
        detector.detect_faces(read_photo(face_path))[0].frame == SimilarityTransform(0, 1024)
        and search.call_count == 1
    )


def test_a_face_under_alpha_zero_is_not_found(detector, couple):
    erased = couple.convert("RGBA")
    erased.putalpha(Image.fromarray(np.indices((700, 1000))[1] > 550))
    (face,) = detector.detect_faces(read_photo(erased))
    assert face.centre.real > 550


def test_the_largest_of_several_faces_is_selected_with_a_warning(detector, couple, caplog):
    faces = detector.detect_faces(read_photo(couple))
    assert select_face(faces, 1).centre.real > 550 and not caplog.messages
    assert select_face(faces, None).centre.real < 550 and "has 2 faces" in caplog.text
    with pytest.raises(NoFaceError, match="index 2; found 2"):
        select_face(faces, 2)


def test_a_bystanders_hair_is_not_the_subjects(stylist, detector, couple):
    head = parse_head(detector.detect_faces(read_photo(couple))[0], stylist.models.parser)
    x = head.face.frame.to_photo(head.view.get_positions(PARSE_RESOLUTION)).real
    assert (head.hair_probabilities[x < 550] > 0.5).sum() > 3000 and (
        head.labels[x > 600] == BYSTANDER
    ).sum() > 3000
    assert (head.hair_probabilities[x > 600] > 0.5).sum() < 50


def test_a_face_instance_without_face_labels_is_not_a_bystander(stylist, face_path):
    head = stylist.prepare(face_path)
    parse = stylist.models.parser(head.image)
    mask = np.float32((head.labels == Label.HAIR) & (head.rows < 64))
    false_face = Instance(FACE_INSTANCE, 0.9, np.array([0, 256 + 64j]), mask)
    parser = Mock(return_value=Parse(parse.probabilities, [*parse.instances, false_face]))
    assert mask.sum() > 1000 and BYSTANDER not in parse_head(head.face, parser).labels


def test_segmenting_labels_everyone_at_the_photos_size(stylist, detector, couple):
    image = stylist.segment(couple)
    labels = np.array(image)
    assert (image.mode, image.size) == ("P", couple.size)
    for face in detector.detect_faces(read_photo(couple)):
        nose, crown = face.frame.to_photo(np.array([face.landmarks[NOSE_TIP_POINT], 0.5 + 0.12j]))
        assert [labels[int(p.imag), int(p.real)] for p in (nose, crown)] == [Label.NOSE, Label.HAIR]


def test_segmenting_extends_the_view_where_hair_leaves_it(stylist, face_path):
    class HairOnlyParser(Parser):
        def __call__(self, image, valid=None):
            return Parse(self.predict_probabilities(image), [])

        def predict_probabilities(self, image, valid=None):
            return np.eye(len(Label), dtype=np.float32)[np.full(image.shape[:2], Label.HAIR)]

    photo = read_photo(Image.new("RGB", (64, 256)))
    face = Face(photo, SimilarityTransform(0j, 64 + 0j), stylist.prepare(face_path).face.landmarks)
    labels = label_photo([face], HairOnlyParser(stylist.models.parser.network))
    last_row = MAX_VIEW_LIMIT[3] * 64 // CELLS
    assert (labels[:last_row] == Label.HAIR).all() and not labels[last_row:].any()


def test_concurrent_detections_do_not_interfere(detector, face_path, couple):
    photos = [read_photo(face_path), read_photo(couple)] * 2
    expected = [detector._detect_frontal(photo, 900) for photo in photos]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda photo: detector._detect_frontal(photo, 900), photos * 4)) == expected * 4


def test_an_upside_down_photos_labels_are_in_its_own_orientation(stylist, face_path):
    upright = Image.open(face_path).resize((256, 256))
    expected, actual = (np.array(stylist.segment(upright.rotate(angle))) for angle in (0, 180))
    assert (np.rot90(actual, 2) == expected).mean() > 0.99
