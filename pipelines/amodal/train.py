"""Train the amodal network: `python -m pipelines.amodal.train PORTRAITS...`."""

from pathlib import Path

import click
import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from hairstyle.fitting.amodal_network import (
    AmodalNetwork,
)
from pipelines.amodal.portraits import PADDING, SCALE
from pipelines.amodal.samples import IGNORE_INDEX, Sampler
from pipelines.muon import Muon, split_parameters
from pipelines.options import FILE, define_recipe
from pipelines.saving import save_float16

REPORT_INTERVAL = 100  # In steps.
PART_WEIGHTS = (1.0, 1.0, 1.0, 1.0, 2.0)  # An ear's position is uncertain, so it would rarely be predicted.


@define_recipe("amodal", step_count=2400)
@click.argument("paths", metavar="PORTRAITS...", nargs=-1, required=True, type=FILE)
@click.option("--start", "start_path", type=FILE, help="Weights to continue from, such as the shipped ones.")
@click.option("--batch-size", type=click.IntRange(1), default=12)
@click.option("--learning-rate", default=3e-3)
def main(
    paths: tuple[Path, ...],
    start_path: Path | None,
    batch_size: int,
    learning_rate: float,
    output_directory: Path,
    step_count: int,
    device: torch.device,
) -> None:
    """PORTRAITS are the files of pipelines.amodal.portraits; the steps take them in turn."""
    network = AmodalNetwork()
    if start_path:
        network.load_state_dict(load_file(start_path))
    network.to(device).to(memory_format=torch.channels_last)
    sampler, rng = Sampler([np.load(path) for path in paths]), np.random.default_rng()
    # Aligned crops have nothing outside the unit square, so they get a smaller canvas.
    sizes = [96 if (x[0, ..., 3] != PADDING).sum() <= SCALE**2 else 128 for x in sampler.portraits]
    matrices, others = split_parameters(network)
    muon, adam = Muon(matrices), torch.optim.Adam(others, betas=(0.8, 0.98))
    average, history = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.98)), []
    for step in range(1, step_count + 1):
        source = step % len(paths)
        samples = [sampler.draw_sample(rng, source, sizes[source]) for _ in range(batch_size)]
        inputs, targets = (torch.from_numpy(np.stack(x)).to(device) for x in zip(*samples, strict=True))
        logits = network(inputs.permute(0, 3, 1, 2))
        loss = F.cross_entropy(logits, targets, logits.new_tensor(PART_WEIGHTS), ignore_index=IGNORE_INDEX)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
        rate = adam.param_groups[0]["lr"] = learning_rate * min(
            1, step / 40, 0.03 + (1 - step / step_count) / 0.7
        )
        muon.step(rate)
        adam.step()
        average.update_parameters(network)
        history.append(loss.item())
        if step % REPORT_INTERVAL == 0 or step == step_count:
            click.echo(f"step {step}  loss {np.mean(history):.4f}")
            history.clear()
            save_float16(average.module.state_dict(), output_directory / "amodal.safetensors")


if __name__ == "__main__":
    main()
