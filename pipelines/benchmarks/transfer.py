"""Time the API, by stage, and the CLI: `python -m pipelines.benchmarks.transfer FACE... --hair HAIR`."""

import itertools
import tempfile
from pathlib import Path
from unittest.mock import patch

import click
import torch
from torch.utils.flop_counter import FlopCounterMode

from hairstyle.core.presets import PRESETS
from hairstyle.generators.probes import Probes
from hairstyle.generators.stylegan2 import CONFIG_F, StyleGAN2
from hairstyle.runtime import reuse_freed_memory
from hairstyle.stylist import Stylist
from pipelines.benchmarks.timing import measure_command, measure_peak_flops, measure_unit

UNTRAINED = "untrained-config-f"


def _install_untrained_generator(stylist: Stylist) -> None:
    """Use config-f with random weights, since its speed does not depend on them."""
    models = stylist.models
    models.generator = StyleGAN2(CONFIG_F).to(models.device).eval().requires_grad_(False)
    models.generator.checksum = UNTRAINED
    models.probes = Probes(models.generator).to(models.device).eval().requires_grad_(False)


def _count_flops(stylist: Stylist, face: str, hair: str) -> dict[str, float]:
    """FLOPs by stage, measured by replacing the stage timer with the FLOP counter."""
    with (
        FlopCounterMode(display=False) as counter,
        patch("hairstyle.core.progress.perf_counter", counter.get_total_flops),
    ):
        return stylist.transfer(face, hair).seconds


@click.command()
@click.argument("faces", nargs=-1, required=True)
@click.option("--hair", required=True)
@click.option("--preset", "presets", type=click.Choice(list(PRESETS)), multiple=True, default=list(PRESETS))
@click.option("--generator", "generators", multiple=True, default=["mobile", UNTRAINED])
@click.option("--device", default="cpu")
@click.option("--repeats", "repeat_count", default=3)
def main(
    faces: tuple[str, ...],
    hair: str,
    presets: tuple[str, ...],
    generators: tuple[str, ...],
    device: str,
    repeat_count: int,
) -> None:
    """The cache is off. API times exclude model loading; CLI times include start-up and writing the PNG.

    Each stage's lower bound, in brackets, is its FLOP count divided by a large matrix product's FLOP/s.
    """
    reuse_freed_memory()
    unit_seconds, peak_flops = measure_unit(), measure_peak_flops(torch.device(device))
    click.echo(
        f"unit {unit_seconds:.3f} s, {peak_flops / 1e9:.0f} GFLOP/s, "
        f"--help {measure_command('--help')[0]:.2f} s"
    )
    for generator, preset in itertools.product(generators, presets):
        stylist = Stylist(preset, cache=False, generator=generator, device=device)
        if generator == UNTRAINED:
            _install_untrained_generator(stylist)
        for face in faces:
            flops = _count_flops(stylist, face, hair)
            runs = [stylist.transfer(face, hair).seconds for _ in range(repeat_count)]
            median_run = sorted(runs, key=lambda run: sum(run.values()))[repeat_count // 2]
            total = sum(median_run.values())
            line = (
                f"{generator} {preset} {Path(face).name}: API {total:.2f} s, {total / unit_seconds:.0f} units"
            )
            if generator != UNTRAINED:
                with tempfile.TemporaryDirectory() as directory:
                    arguments = ["--face", face, "--hair", hair, "--no-cache", "-o", f"{directory}/a.png"]
                    arguments += ["--preset", preset, "--generator", generator, "--device", device]
                    measurements = [measure_command("transfer", *arguments) for _ in range(repeat_count)]
                duration, peak_gib = sorted(measurements)[repeat_count // 2]
                line += f"; CLI {duration:.1f} s, {peak_gib:.2f} GiB"
            stages = (
                f"{name} {duration:.2f} ({flops[name] / peak_flops:.2f})"
                for name, duration in median_run.items()
            )
            click.echo(f"{line}\n  {', '.join(stages)}")


if __name__ == "__main__":
    main()
