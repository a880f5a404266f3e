import copy
from dataclasses import replace

import numpy as np

from hairstyle.core.presets import PRESETS, Steps
from hairstyle.imaging.conversion import to_image_array
from hairstyle.imaging.masks import resize_image
from hairstyle.inversion.codes import CodesBatch
from hairstyle.inversion.losses import ImageLoss
from hairstyle.inversion.optimiser import CORRECTION_INTERVAL

PROBE_BIAS = 0.4  # In the generator's range of -1..1.


def render_crop(optimiser, codes, size=256):
    return resize_image(optimiser.render(codes), (size, size))


def compute_rms_error(actual, expected):
    return float(np.sqrt(np.mean((actual - expected) ** 2)))


def test_the_residual_correction_cancels_a_biased_probe(optimiser, embeddings):
    probes = copy.deepcopy(optimiser.probes)
    probes.fine.image_out.bias += PROBE_BIAS
    start, crop = CodesBatch.stack([embeddings[0].codes], optimiser.device), embeddings[0].head.crop
    weights = [np.ones(crop.shape[:2])]
    loss, images = ImageLoss(optimiser.perceptual, [crop], weights), []
    biased = replace(optimiser, probes=probes, on_step=lambda image, _: images.append(to_image_array(image)))

    def measure_brightness_error(step_count):
        images.clear()
        codes = biased.fit_features(loss, Steps(0, 0, step_count, 0), start, weights)
        return render_crop(optimiser, codes).mean() - crop.mean()

    # The residual is first measured when this many steps remain, so a shorter run has no correction.
    step_count = CORRECTION_INTERVAL // 2
    uncorrected, corrected = map(measure_brightness_error, (step_count - 1, step_count))
    assert uncorrected < -0.03 and abs(corrected) < 0.01
    assert compute_rms_error(images[0], render_crop(optimiser, start, 128)) < 0.01


def test_the_rendered_steps_of_best_improve_the_reconstruction(stylist, optimiser, embeddings, monkeypatch):
    """`best` is cut to the steps of `fast` plus three rendered ones, and compared with three on the probe."""
    head, steps = embeddings[0].head, PRESETS["fast"].embed.with_encoder
    rendered_count = min(3, PRESETS["best"].embed.with_encoder.rendered)

    def measure_error(encoder_steps):
        embed_steps = replace(PRESETS["best"].embed, with_encoder=encoder_steps)
        monkeypatch.setitem(PRESETS, "best", replace(PRESETS["best"], embed=embed_steps))
        return compute_rms_error(render_crop(optimiser, stylist.using("best").embed(head).codes), head.crop)

    rendered_error = measure_error(replace(steps, rendered=rendered_count))
    probe_error = measure_error(replace(steps, features=steps.features + rendered_count))
    initial_error = compute_rms_error(render_crop(optimiser, embeddings[0].codes), head.crop)
    assert rendered_error < 0.9 * initial_error and rendered_error < 0.95 * probe_error
