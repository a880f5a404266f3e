"""Time the kernels on config-f's layers, and the whole generator: `python -m pipelines.benchmarks.ops`."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import click
import torch
from torch import Tensor

import stylegan2_ops
from hairstyle.core.devices import autocast_bfloat16
from hairstyle.generators.stylegan2 import CONFIG_F, StyleGAN2, create_blur_kernel
from hairstyle.runtime import reuse_freed_memory
from pipelines.benchmarks.timing import measure_seconds, measure_unit
from stylegan2_ops import fused_leaky_relu, reference, upfirdn2d

Op = Callable[[Tensor], Tensor]
LAYOUTS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}


def list_layer_ops(device: torch.device) -> list[tuple[str, tuple[int, int], Op, Op]]:
    """For each op of config-f above 4 px: its name, input (channels, side), fused op and reference op."""
    blur, ops = create_blur_kernel(4).to(device), list[tuple[str, tuple[int, int], Op, Op]]()
    for level, width in enumerate(CONFIG_F[1:]):
        side, bias = 8 << level, torch.randn(width, device=device)
        for name, shape, up, pad in (
            ("blur", (width, side + 1), 1, [1, 1]),
            ("upsample", (3, side // 2), 2, [2, 1]),
        ):
            reference_op = partial(reference.upfirdn2d, kernel=blur, up=[up, up], down=[1, 1], pad=pad * 2)
            ops.append((name, shape, partial(upfirdn2d, kernel=blur, up=up, pad=pad), reference_op))
        reference_op = partial(reference.fused_leaky_relu, bias=bias, noise=None, slope=0.2, scale=2**0.5)
        ops.append(("activation", (width, side), partial(fused_leaky_relu, bias=bias), reference_op))
    return ops


def apply_per_plane(op: Op) -> Op:
    """Treat each channel as a separate image instead of a group, as most PyTorch upfirdn2d code does."""
    return lambda x: op(x.flatten(0, 1)[:, None])


def measure_forward_backward(op: Op, x: Tensor) -> Tensor:
    """(2,): the seconds of the forward and the backward pass."""
    y = op(x)
    backward = partial(torch.autograd.grad, y, x, torch.randn_like(y), retain_graph=True)
    return torch.tensor([measure_seconds(lambda: op(x), x.device), measure_seconds(backward, x.device)])


def benchmark_ops(device: torch.device, show_layers: bool, per_plane: bool) -> None:
    batch_size = 8 if device.type == "cuda" else 1
    click.echo(
        f"batch {batch_size}; forward / backward, summed over the layers, and the speed-up over each variant"
    )
    for dtype, layout in itertools.product((torch.float32, torch.bfloat16), LAYOUTS):
        totals: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for name, (channels, side), fused_op, reference_op in list_layer_ops(device):
            x = torch.randn(batch_size, channels, side, side, device=device)
            x = x.to(dtype, memory_format=LAYOUTS[layout]).requires_grad_()
            variants = {"fused": fused_op, "reference": reference_op}
            if per_plane and name != "activation":
                variants["per plane"] = apply_per_plane(reference_op)
            if name != "upsample":
                variants["copy"] = torch.clone
            durations = {variant: measure_forward_backward(op, x) for variant, op in variants.items()}
            for key in (name, f"{name} {side}") if show_layers else (name,):
                totals[key] = {
                    variant: duration + totals[key].get(variant, 0) for variant, duration in durations.items()
                }
        for name, total in totals.items():
            fused_duration, copy_duration = total.pop("fused"), total.pop("copy", None)
            cells = ["{:6.2f} / {:6.2f} ms".format(*1000 * fused_duration)]
            cells += [
                "{} {:.1f} / {:.1f} (both {:.1f})".format(
                    variant, *duration / fused_duration, duration.sum() / fused_duration.sum()
                )
                for variant, duration in total.items()
            ]
            if copy_duration is not None:
                cells.append(f"forward at {copy_duration[0] / fused_duration[0]:.0%} of copy bandwidth")
            click.echo(f"{dtype!s:15}{layout:14}{name:16}" + ",  ".join(cells))


def benchmark_generator(device: torch.device) -> None:
    generator = StyleGAN2().to(device).eval().requires_grad_(False)
    w_plus = torch.randn(1, generator.rows, 512, device=device, requires_grad=True)

    def run_step() -> None:
        with autocast_bfloat16(device):
            generator.synthesize(w_plus).square().mean().backward()

    duration, unit_seconds = measure_seconds(run_step, device), measure_unit()
    click.echo(
        f"config-f forward and backward: {duration:.3f} s, "
        f"{duration / unit_seconds:.1f} units of {unit_seconds:.3f} s"
    )


@click.command()
@click.option("--device", type=torch.device, default="cpu")
@click.option("--each", "show_layers", is_flag=True, help="Show every layer as well as the sums.")
@click.option(
    "--per-plane", is_flag=True, help="Also time upfirdn2d with one image per channel, which takes minutes."
)
def main(device: torch.device, show_layers: bool, per_plane: bool) -> None:
    reuse_freed_memory()
    if not (status := stylegan2_ops.status(device.type)).compiled:
        raise click.ClickException(f"the kernels are not available: {status.detail}")
    click.echo(
        torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    )
    torch.ones(1 << 27).sum()  # Faults in the allocator's pages before any timing.
    benchmark_ops(device, show_layers, per_plane)
    benchmark_generator(device)


if __name__ == "__main__":
    main()
