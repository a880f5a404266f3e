"""The page's state in Chromium, against the real service with its transfers and previews mocked."""

import base64
import io
import re
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from hairstyle.core.catalogue import resolve_reference
from hairstyle.core.errors import NoHairError
from hairstyle.core.progress import Progress
from hairstyle.imaging.io import encode_image
from hairstyle.stylist import Stylist

BACKEND_COLOURS = {"latent": (200, 0, 0), "michigan": (0, 0, 200), "warp": (0, 200, 0)}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
on_phone = pytest.mark.parametrize("page", [PHONE], indirect=True, ids=["phone"])


def encode_data_url(image):
    return f"data:image/png;base64,{base64.b64encode(encode_image(image, 'PNG')).decode()}"


class MockModels:
    """Records its calls. A call blocks while `release_event` is clear."""

    def __init__(self):
        self.transfers, self.previews, self.error, self.release_event = [], [], None, threading.Event()
        self.release_event.set()

    def run_transfer(self, stylist, face, watch, **controls):
        self.transfers.append(SimpleNamespace(face=face, **controls))
        while not self.release_event.wait(0.02):
            watch(Progress("align", 0.5, lambda: Image.new("RGB", face.photo.size, "grey")))
        if self.error:
            raise self.error
        image = Image.new("RGB", face.photo.size, BACKEND_COLOURS[stylist.backend])
        return SimpleNamespace(image=image, embeddings={})

    def render_preview(self, stylist, face, **controls):
        self.previews.append(SimpleNamespace(face=face, **controls))
        self.release_event.wait(60)
        white, black = (Image.new("RGB", face.photo.size, name) for name in ("white", "black"))
        mask = controls["mask"].to_image() if "mask" in controls else black
        images = {"image": white, "mask": mask, "orientation": black}
        return {name: encode_data_url(image) for name, image in images.items()}


@pytest.fixture(scope="module", autouse=True)
def memoised_parsing():
    """Detect and parse each photo once for all the tests."""
    detect_faces, parse_face, faces, heads = Stylist.detect_faces, Stylist.parse_face, {}, {}

    def detect_once(stylist, photo):
        if (key := photo.pixels.tobytes()) not in faces:
            faces[key] = detect_faces(stylist, photo)
        return faces[key]

    def parse_once(stylist, face):
        if id(face) not in heads:
            heads[id(face)] = parse_face(stylist, face)
        return heads[id(face)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stylist, "detect_faces", detect_once)
        patch.setattr(Stylist, "parse_face", parse_once)
        yield


@pytest.fixture(autouse=True)
def models(monkeypatch):
    models = MockModels()
    monkeypatch.setattr(Stylist, "transfer", lambda *args, **kwargs: models.run_transfer(*args, **kwargs))
    monkeypatch.setattr("hairstyle.studio.routes.render_edit_preview", models.render_preview)
    yield models
    models.release_event.set()


@pytest.fixture
def face(small_face):
    return Image.open(io.BytesIO(small_face))


@pytest.fixture
def uploaded_face(page, driver, face):
    driver.upload_image(face)
    expect(page.locator("#image")).to_be_visible()


with_face = pytest.mark.usefixtures("uploaded_face")


def try_on_style(driver, name):
    driver.get_style_tile(name).click()
    driver.wait_until_idle()


def paint_mask(page, driver):
    """Open the editor and paint. Returns the preview."""
    driver.capture_preview(page.locator("#tab-edit").click)
    page.get_by_label("Add hair").check()
    return driver.capture_preview(driver.drag_brush)


def list_selected_styles(page):
    return page.locator('#gallery [aria-pressed="true"]').all_inner_texts()


def get_displayed_colour(page):
    """The RGB colour on screen at (0.12, 0.6) of the image, where the brush paints."""
    screenshot = Image.open(io.BytesIO(page.locator("#image").screenshot())).convert("RGB")
    return screenshot.getpixel((int(0.12 * screenshot.width), int(0.6 * screenshot.height)))


def count_saved_records(page):
    return page.evaluate("""() => new Promise((resolve) => {
      indexedDB.open("hairstyle").onsuccess = ({ target: { result: database } }) => {
        const request = database.transaction("records").objectStore("records").count();
        request.onsuccess = () => resolve(request.result);
      };
    })""")


def accept_next_dialog(page):
    """Playwright dismisses a dialog that has no handler."""
    page.once("dialog", lambda dialog: dialog.accept())


@with_face
def test_a_reload_restores_the_work_after_the_server_has_lost_it(page, driver, face, server):
    driver.upload_image(face, "mine.png", "Add your own")
    expect(driver.results).to_have_count(1)
    expected = paint_mask(page, driver)
    assert count_saved_records(page) == 7  # The state, two files, their two JPEGs, a result and a mask.
    server[1].store.entries.clear()
    assert driver.capture_preview(page.reload) == expected
    assert list_selected_styles(page) == ["mine"]
    driver.capture_preview(page.locator("#tab-edit").click)
    driver.capture_preview(page.locator("#undo").click)
    expect(driver.results).to_have_attribute("aria-pressed", "true")
    assert driver.download_image()[0].getpixel((0, 0)) == BACKEND_COLOURS["latent"]
    assert driver.capture_preview(page.locator("#redo").click) == expected


def test_forgetting_clears_the_browser_every_tab_and_the_server(page, driver, face, server):
    server[1].store.entries.clear()
    driver.upload_image(face, "mine.png", "Add your own")
    expect(driver.get_style_tile("mine")).to_be_visible()
    driver.upload_image(face)
    expect(driver.results).to_have_count(1)
    (other_tab := page.context.new_page()).goto(page.url)
    expect(other_tab.locator("#image")).to_be_visible()
    photo_ids = [key for key, entry in server[1].store.entries.items() if entry.value.noun == "photo"]
    accept_next_dialog(page)
    page.click("#forget")
    expect(other_tab.locator("#welcome")).to_be_visible()
    assert count_saved_records(page) == 1
    page.reload()
    driver.wait_until_idle()
    expect(page.locator("#welcome")).to_be_visible()
    expect(driver.get_style_tile("mine")).to_have_count(0)
    assert len(photo_ids) == 2 and not set(photo_ids) & set(server[1].store.entries)


def test_the_page_works_without_storage_and_says_so(page, driver, face):
    page.add_init_script("indexedDB.open = () => { throw new DOMException('denied', 'SecurityError'); }")
    page.reload()
    expect(page.locator("#storage-error")).to_be_visible()
    driver.upload_image(face)
    expect(page.locator("#image")).to_be_visible()


@with_face
def test_cancelling_the_first_finish_preserves_the_mask_and_the_history(page, driver, models):
    expected = paint_mask(page, driver)
    models.release_event.clear()
    page.click("#render")
    expect(page.locator("#status-text")).to_have_text("Blending")
    with page.expect_response("**/api/preview") as response:
        page.click("#cancel")
        models.release_event.set()
    assert response.value.json() == expected
    expect(page.locator("#undo")).to_be_enabled()
    expect(driver.results).to_have_count(0)


def test_each_face_has_its_own_edits(page, driver, couple, models):
    driver.upload_image(couple)
    expect(page.get_by_label("Face 2")).to_be_visible()
    expected = paint_mask(page, driver)
    page.get_by_label("Compare").check()
    assert driver.capture_preview(page.get_by_label("Face 2").click) != expected
    expect(page.locator("#undo")).to_be_disabled()
    assert driver.capture_preview(page.get_by_label("Face 1").click) == expected


@with_face
def test_a_new_photo_discards_work_only_after_confirmation(page, driver):
    try_on_style(driver, "Pixie")
    page.click("#new-photo")
    expect(driver.results).to_have_count(1)
    accept_next_dialog(page)
    page.click("#new-photo")
    expect(page.locator("#welcome")).to_be_visible()
    expect(driver.results).to_have_count(0)


@with_face
def test_each_backend_has_its_own_result_and_filename(page, driver, models):
    try_on_style(driver, "Pixie")
    driver.capture_preview(page.locator("#tab-edit").click)
    for backend in BACKEND_COLOURS:
        page.select_option("#backend", backend)
        driver.capture_preview(page.locator("#render").click)
    assert len(models.transfers) == 3  # The try-on's result is reused for its backend.
    filenames = []
    for index, expected in enumerate(reversed(BACKEND_COLOURS.values())):
        driver.capture_preview(driver.results.nth(index).click)
        image, filename = driver.download_image()
        assert image.getpixel((0, 0)) == expected == pytest.approx(get_displayed_colour(page), abs=2)
        expect(page.locator('#results [aria-pressed="true"]')).to_have_count(1)
        filenames.append(filename)
    assert filenames == ["me-pixie-3.png", "me-pixie-2.png", "me-pixie.png"]


@with_face
@pytest.mark.parametrize("outcome", ["failed", "cancelled"])
def test_an_unfinished_try_on_restores_the_previous_style(page, driver, models, outcome):
    try_on_style(driver, "Pixie")
    models.release_event.clear()
    driver.get_style_tile("Afro").click()
    expect(page.locator("#preview-label")).to_be_visible()
    assert list_selected_styles(page) == ["Afro"]
    if outcome == "failed":
        models.error = NoHairError("Afro: no hair is visible")
        models.release_event.set()
        expect(page.locator("#notice")).to_have_text(
            re.compile(r"^Afro: no hair is visible\. Choose another")
        )
    else:
        page.click("#cancel")
    expect(page.locator("#preview-label")).to_be_hidden()
    assert list_selected_styles(page) == ["Pixie"] and driver.download_image()[1] == "me-pixie.png"


@with_face
def test_opening_the_editor_does_not_cancel_a_try_on(page, driver, models):
    models.release_event.clear()
    driver.get_style_tile("Pixie").click()
    page.click("#tab-edit")
    expect(page.locator("#preview-label")).to_be_visible()
    expect(page.locator("#download")).to_be_hidden()
    driver.capture_preview(models.release_event.set)
    expect(page.locator("#preview-label")).to_be_hidden()
    assert len(models.transfers) == 1
    assert get_displayed_colour(page) == pytest.approx(BACKEND_COLOURS["latent"], abs=2)


@pytest.mark.parametrize("label, is_on_right", [("Face 1", False), ("Face 2", True)])
def test_a_style_selected_first_waits_for_the_face_selection(
    page, driver, couple, models, label, is_on_right
):
    driver.get_style_tile("Pixie").click()
    driver.upload_image(couple)
    expect(page.locator("#notice")).to_have_text("Select the face to restyle.")
    assert list_selected_styles(page) == ["Pixie"]
    page.get_by_label(label).click()
    expect(driver.results).to_have_attribute("aria-label", "Result: Pixie")
    assert [x.face.face.centre.real > 550 for x in models.transfers] == [is_on_right]


@with_face
def test_a_reference_with_two_faces_offers_a_choice(page, driver, couple, models):
    driver.upload_image(couple, "couple.png", "Add your own")
    page.locator("#face-dialog").get_by_label("Face 2").click()
    expect(driver.results).to_have_count(1)
    assert models.transfers[0].hair.face.centre.real > 550


@with_face
def test_both_tabs_have_named_colours(page, driver, models):
    page.locator("#try-colours").get_by_text("auburn").click()
    expect(driver.results).to_have_count(1)
    try_on_style(driver, "Pixie")
    assert [(x.color, hasattr(x, "hair")) for x in models.transfers] == [("auburn", False), ("auburn", True)]
    assert driver.download_image()[1] == "me-pixie-auburn.png"
    driver.capture_preview(page.locator("#tab-edit").click)
    for label, expected in (("platinum", "platinum"), ("No dye", None)):
        driver.capture_preview(page.locator("#edit-colours").get_by_text(label).click)
        assert models.previews[-1].color == expected


@with_face
def test_accent_menus_set_and_unset_their_controls(page, driver, models):
    driver.capture_preview(page.locator("#tab-edit").click)
    for name, colour in (("roots", "black"), ("ends", "copper"), ("highlights", "own"), ("ends", "")):
        driver.capture_preview(
            lambda name=name, colour=colour: page.locator(f"#{name}").select_option(colour)
        )
    assert [(x.roots, x.ends, x.highlights) for x in models.previews[-2:]] == [
        ("black", "copper", "own"),
        ("black", None, "own"),
    ]
    driver.capture_preview(page.locator("#undo").click)
    expect(page.locator("#ends")).to_have_value("copper")


@with_face
def test_the_length_menu_and_the_fringe_tile_set_their_controls(page, driver, models):
    driver.capture_preview(page.locator("#tab-edit").click)
    driver.capture_preview(lambda: page.locator("#length").select_option("-10cm"))
    page.locator("#attributes").get_by_text("Fringe").click()
    driver.capture_preview(page.locator("#reference-options button").last.click)
    controls = models.previews[-1]
    assert controls.length == "-10cm" and controls.fringe is not None and not hasattr(controls, "shape")


@with_face
def test_the_beard_tile_offers_shaving_and_the_styles_that_have_a_beard(page, driver, models):
    driver.capture_preview(page.locator("#tab-edit").click)
    for name in ("Boxed beard", "Clean-shaven"):
        page.locator("#attributes").get_by_text("Beard").click()
        expect(page.locator("#reference-options").get_by_label("Pixie")).to_have_count(0)
        driver.capture_preview(page.locator("#reference-options").get_by_label(name).click)
    assert models.previews[-2].beard.photo.name == "Boxed beard" and models.previews[-1].beard == "none"


def test_hair_without_a_face_is_refused_as_the_face_but_accepted_as_a_reference(page, driver):
    swatch = Image.open(resolve_reference("long-caramel")).crop((40, 300, 220, 740))
    driver.upload_image(swatch, "swatch.png")
    expect(page.locator("#notice")).to_contain_text("no face found")
    expect(page.locator("#welcome")).to_be_visible()
    driver.upload_image(swatch, "swatch.png", "Add your own")
    expect(driver.get_style_tile("swatch")).to_be_visible()


@with_face
def test_the_brush_is_visible_on_white(page, driver):
    paint_mask(page, driver)
    assert min(get_displayed_colour(page)) < 200
    page.get_by_label("Erase").check()
    driver.capture_preview(driver.drag_brush)
    assert min(get_displayed_colour(page)) > 250


@with_face
def test_a_preview_shows_a_busy_indicator(page, driver, models):
    models.release_event.clear()
    page.click("#tab-edit")
    expect(page.get_by_text("Updating the preview")).to_be_visible()
    driver.capture_preview(models.release_event.set)
    expect(page.locator("#status")).to_be_hidden()


@with_face
def test_a_repeated_style_runs_and_is_listed_once(page, driver, models):
    models.release_event.clear()
    driver.get_style_tile("Pixie").dblclick()
    models.release_event.set()
    driver.wait_until_idle()
    for name in ("Afro", "Pixie"):
        try_on_style(driver, name)
    assert (len(models.transfers), driver.results.count()) == (2, 2)
    assert driver.download_image()[1] == "me-pixie.png"


@with_face
def test_a_reference_is_removed_with_its_results(page, driver, face):
    try_on_style(driver, "Pixie")
    driver.upload_image(face, "<img src=x>.png", "Add your own")
    expect(driver.results).to_have_count(2)
    assert list_selected_styles(page) == ["<img src=x>"]
    accept_next_dialog(page)
    page.get_by_label("Remove <img src=x>").click()
    driver.wait_until_idle()
    assert list_selected_styles(page) == ["Pixie"] and driver.results.count() == 1
    assert count_saved_records(page) == 4  # The state, the face's file and JPEG, and a result.


@with_face
def test_selected_results_download_as_a_sheet(page, driver):
    for name in ("Pixie", "Afro"):
        try_on_style(driver, name)
    page.click("#open-sheet")
    sheet, filename = driver.download_image("#sheet-download")
    assert filename == "me-sheet.png" and round(sheet.width / sheet.height) == 3
    page.locator("#sheet-options").get_by_label("Before").click()
    sheet = driver.download_image("#sheet-download")[0].convert("RGB")
    assert round(sheet.width / sheet.height) == 2
    assert sheet.getpixel((sheet.width // 4, sheet.height // 2)) == BACKEND_COLOURS["latent"]


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_a_photo_can_be_dropped_or_pasted(page, small_face, event):
    script = """([event, content]) => {
      const files = new DataTransfer();
      files.items.add(new File([Uint8Array.from(atob(content), (x) => x.charCodeAt(0))], "me.png"));
      const EventType = event === "drop" ? DragEvent : ClipboardEvent;
      const options = { dataTransfer: files, clipboardData: files, bubbles: true };
      document.body.dispatchEvent(new EventType(event, options));
    }"""
    page.evaluate(script, [event, base64.b64encode(small_face).decode()])
    expect(page.locator("#image")).to_be_visible()


def test_errors_are_plain_text_with_a_next_step(page, driver, face):
    driver.upload_image(Image.new("RGB", (99, 99)), "<b>x.png")
    expect(page.locator("#notice")).to_contain_text(
        re.compile(r"\(<b>x.png\): no face found.*Choose another")
    )
    page.route("**/api/photos", lambda route: route.abort())
    driver.upload_image(face)
    expect(page.locator("#notice")).to_contain_text("Check that “hairstyle serve” is running")


@on_phone
def test_the_camera_uploads_a_frame_and_stops(page):
    page.tap("#open-camera")
    page.tap("#capture")
    expect(page.locator("#notice")).to_contain_text("photo (camera.jpg): no face found")  # A test pattern.
    assert page.locator("video").evaluate("x => x.srcObject.active") is False


@on_phone
@with_face
def test_the_slider_and_the_brush_work_by_touch_within_360_pixels(page, driver, models):
    driver.get_style_tile("Pixie").tap()
    driver.wait_until_idle()
    expect(page.locator("#download")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("header").evaluate("x => x.scrollWidth") == 360

    result_colour = pytest.approx(BACKEND_COLOURS["latent"], abs=2)
    assert get_displayed_colour(page) == result_colour
    box, devtools = page.locator("#split").bounding_box(), page.context.new_cdp_session(page)
    for event, fraction in (("touchStart", 0.08), ("touchMove", 0.4), ("touchMove", 0.8)):
        point = {"x": box["x"] + fraction * box["width"], "y": box["y"] + box["height"] / 2}
        devtools.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": [point]})
    devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page.locator("#split")).to_have_value(re.compile(r"^[78]\d$"))
    assert get_displayed_colour(page) != result_colour

    driver.capture_preview(page.locator("#tab-edit").tap)
    page.get_by_label("Add hair").tap()
    driver.capture_preview(lambda: page.tap("#paint", position={"x": 130, "y": 40}))
    assert np.any(models.previews[-1].mask.pixels)
