"""The page in Chromium, with the real models."""

import numpy as np
from playwright.sync_api import expect


def test_a_try_on_changes_only_the_selected_face(page, driver, couple):
    driver.upload_image(couple)
    page.get_by_label("Face 2").click()
    driver.get_style_tile("Pixie").click()
    expect(driver.results).to_have_count(1)
    is_changed = (np.array(driver.download_image()[0]) != np.array(couple)).any(-1)
    assert is_changed[:, 600:].mean() > 0.1 and not is_changed[:, :400].any()
    page.locator("#split").press("End")
    assert page.locator("#image").evaluate("x => x.style.getPropertyValue('--split')") == "100%"


def test_editing_by_mouse_and_keyboard(page, driver):
    page.click("#sample")
    expect(page.locator("#image")).to_be_visible()
    previews = [driver.capture_preview(page.locator("#tab-edit").click)]

    def draw_stroke_by_keyboard():
        for key in ("ArrowUp",) * 30 + (" ", *["ArrowRight"] * 6, " "):
            page.locator("#paint").press(key)

    page.get_by_label("Add hair").check()
    previews.append(driver.capture_preview(driver.drag_brush))
    page.get_by_role("radio", name="Comb").check()
    previews.append(driver.capture_preview(draw_stroke_by_keyboard))
    expect(page.locator("#orientation")).to_be_visible()
    assert previews[0]["mask"] != previews[1]["mask"]
    assert previews[1]["orientation"] != previews[2]["orientation"]
    assert driver.capture_preview(lambda: page.keyboard.press("Control+z")) == previews[1]
    assert driver.capture_preview(page.locator("#redo").click) == previews[2]

    page.fill("#colour", "#2040a0")
    nearest_style = page.locator("#nearest .tile").first
    expect(nearest_style).to_have_attribute("aria-label", "Blue bob")
    assert driver.capture_preview(nearest_style.click)["image"] != previews[2]["image"]
    assert page.input_value("#colour") != "#2040a0"
    page.locator("#attributes").get_by_label("Texture").click()
    driver.capture_preview(page.locator("#reference-options").get_by_label("Big curls").click)
    page.click("#render")
    expect(driver.results).to_have_count(1)
    red, _, blue = np.array(driver.download_image()[0].resize((100, 100)))[55:75, 10:14].mean((0, 1))
    assert blue > red
