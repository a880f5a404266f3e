"""Fitting probes to a generator, on generated faces that the parser labels."""

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import trange

from hairstyle.core.devices import autocast_bfloat16, has_bfloat16
from hairstyle.generators.probes import FEATURE_SIZE, IMAGE_SIZE, Probe, Probes
from hairstyle.generators.protocol import F_SIZE, LATENT_DIM, Generator
from hairstyle.parsing.labels import Label
from hairstyle.parsing.parser import PARSE_RESOLUTION, Parser

BATCH_SIZE = 4


def _sample_w_plus(generator: Generator, probes: Probes, rng: torch.Generator) -> Tensor:
    """Sample a W+ code that resembles an optimised one: style mixing of two faces, plus noise per row."""
    device = probes.whitening.mean.device
    p = probes.whitening.to_p(generator.map(torch.randn(2, LATENT_DIM, generator=rng).to(device)))
    crossover, jitter, truncation = torch.rand(3, generator=rng).tolist()
    rows = p[(torch.arange(generator.rows) >= 2 * crossover * generator.rows).long()]
    noise = torch.randn(rows.shape, generator=rng).to(device)
    return probes.whitening.to_w(rows * (0.6 + 0.4 * truncation) + 0.5 * jitter * noise)[None]


@torch.no_grad()
def _generate_example(
    generator: Generator, probes: Probes, parser: Parser, rng: torch.Generator
) -> list[Tensor]:
    w_plus = _sample_w_plus(generator, probes, rng)
    with autocast_bfloat16(w_plus.device):
        coarse = generator.features(w_plus, F_SIZE)
        fine = generator.features(w_plus, FEATURE_SIZE, coarse)
        image = generator.render(w_plus, fine)
    parser_input = (F.adaptive_avg_pool2d(image, PARSE_RESOLUTION)[0].permute(1, 2, 0) / 2 + 0.5).clamp(0, 1)
    probabilities = torch.from_numpy(parser.predict_probabilities(parser_input.cpu().numpy())).permute(
        2, 0, 1
    )[None]
    probabilities = F.adaptive_avg_pool2d(probabilities, FEATURE_SIZE).to(image.device)
    target_image = F.adaptive_avg_pool2d(image, IMAGE_SIZE)
    return [coarse.bfloat16(), fine.bfloat16(), w_plus, target_image, probabilities]


def _fit_probe(
    probes: Probes,
    probe: Probe,
    examples: list[list[Tensor]],
    face_count: int,
    step_count: int,
    rng: torch.Generator,
) -> dict[str, float]:
    """An example is (features, W+, image, parse). Those after the first `face_count` are held out."""
    device = probe.gain.device
    mean_square = torch.stack([features.float().square().mean((0, 2, 3)) for features, *_ in examples[:32]])
    probe.gain.copy_((mean_square.mean(0) + 0.01 * mean_square.mean()).rsqrt())

    def predict(example: list[Tensor]) -> tuple[Tensor, Tensor]:
        with autocast_bfloat16(device):
            image, logits = probes(example[0] if has_bfloat16(device) else example[0].float(), example[1])
        return image.float(), logits.float()

    # A face gives thousands of pixels but one set of styles, so those layers need more regularisation.
    style_parameters = [p for name, p in probe.named_parameters() if name.startswith("late_styles")]
    other_parameters = [p for name, p in probe.named_parameters() if not name.startswith("late_styles")]
    optimiser = torch.optim.AdamW(other_parameters, fused=True)
    optimiser.add_param_group({"params": style_parameters, "weight_decay": 1})
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [2e-3, 7e-4], step_count, pct_start=0.05)
    for _ in trange(step_count, desc="Fitting a probe", disable=None, leave=False):
        sampled = [examples[index] for index in torch.randint(face_count, (BATCH_SIZE,), generator=rng)]
        batch = [torch.cat(parts) for parts in zip(*sampled, strict=True)]
        image, logits = predict(batch)
        optimiser.zero_grad()
        (F.smooth_l1_loss(image, batch[2], beta=0.1) + 0.3 * F.cross_entropy(logits, batch[3])).backward()
        torch.nn.utils.clip_grad_norm_(probe.parameters(), 1)
        optimiser.step()
        schedule.step()

    probe.eval().requires_grad_(False)
    held_out = [torch.cat(parts) for parts in zip(*examples[face_count:], strict=True)]
    image, logits = predict(held_out)
    predicted, expected = (x.argmax(1) == Label.HAIR for x in (logits, held_out[3]))
    psnr = 10 * torch.log10(4 / (image - held_out[2]).square().mean((1, 2, 3))).mean()
    return {
        "psnr": psnr.item(),
        "hair_iou": ((predicted & expected).sum() / (predicted | expected).sum()).item(),
    }


@torch.enable_grad()
def fit_probes(
    generator: Generator, parser: Parser, faces: int = 300, steps: int = 1000
) -> tuple[Probes, dict[str, dict[str, float]]]:
    """The probes, with each one's mean PSNR and hair IoU on `faces // 10` held-out faces.

    Each face uses up to 5.5 MB of memory during the fit.
    """
    device, rng = parser.device, torch.Generator().manual_seed(0)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        probes = Probes(generator).to(device)
    probes.whitening.fit(generator.map(torch.randn(20_000, LATENT_DIM, generator=rng).to(device)))
    progress = trange(
        faces + max(1, faces // 10), desc="Generating faces for the probes", disable=None, leave=False
    )
    examples = [_generate_example(generator, probes, parser, rng) for _ in progress]
    scores = {
        "coarse": _fit_probe(
            probes, probes.coarse, [[x, *rest] for x, _, *rest in examples], faces, steps, rng
        ),
        "fine": _fit_probe(probes, probes.fine, [rest for _, *rest in examples], faces, steps, rng),
    }
    return probes.eval(), scores
