"""Time MichiGAN's edits and its official size: `python -m pipelines.benchmarks.michigan FACE HAIR`."""

import click
import torch

from hairstyle.backends.michigan.generator import GeneratorConfig, MichiGAN
from hairstyle.core.devices import autocast_bfloat16
from hairstyle.fitting.controls import Controls
from hairstyle.runtime import reuse_freed_memory
from hairstyle.stylist import Stylist
from pipelines.benchmarks.timing import CPU, measure_seconds, measure_unit


@click.command()
@click.argument("face")
@click.argument("hair")
def main(face: str, hair: str) -> None:
    reuse_freed_memory()
    unit_seconds, stylist = measure_unit(), Stylist(backend="michigan", cache=False, device=CPU)
    heads = [stylist.prepare(photo) for photo in (face, hair)]
    preview_seconds = measure_seconds(
        lambda: stylist.preview_transfer(stylist.plan_transfer(heads[0], Controls(heads[1])))
    )
    transfer_seconds = measure_seconds(lambda: stylist.transfer(*heads))
    click.echo(
        f"a preview of prepared photos: {preview_seconds:.2f} s, "
        f"or {transfer_seconds:.2f} s composited at full size"
    )

    generator = MichiGAN(GeneratorConfig()).to(memory_format=torch.channels_last).eval().requires_grad_(False)
    image, mask, field = (torch.rand(1, channels, 512, 512) for channels in (3, 1, 2))
    with autocast_bfloat16(CPU):
        duration = measure_seconds(
            lambda: generator(image, mask.round(), field, image, mask.round(), image, border=32)
        )
    click.echo(
        f"the official-size generator, untrained: {duration:.2f} s, {duration / unit_seconds:.0f} units"
    )


if __name__ == "__main__":
    main()
