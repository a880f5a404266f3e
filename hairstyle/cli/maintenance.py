"""`hairstyle weights`, `doctor` and `clear-cache`."""

from importlib.metadata import version
from pathlib import Path

import click

from hairstyle.cli import options
from hairstyle.core.files import get_cache_directory


@click.command()
@click.argument("names", nargs=-1)
@click.option("--fetch", is_flag=True, help="Download and verify NAMES, or else all that a transfer needs.")
@options.weights
def weights(names: tuple[str, ...], fetch: bool, weights: Path | None) -> None:
    """List the models, or fetch them for use offline."""
    from hairstyle.core.weights import WeightsStore, load_model_table

    store, table = WeightsStore(weights), load_model_table()
    if unknown_names := [name for name in names if name not in table]:
        raise click.ClickException(f"there is no model {unknown_names[0]!r}; choose from {', '.join(table)}")
    for model in [table[name] for name in names or table]:
        if fetch and (names or not model.optional):
            store.get(model.name)
        path = store.get_path(model)
        state = "ready" if path.exists() else "not fetched"
        click.echo(
            f"{click.style(model.name, bold=True)} ({model.size / 1e6:.1f} MB, {state}): {model.purpose}"
        )
        details = {"file": path, "source": model.source, "sha256": model.sha256, "licence": model.licence}
        for name, value in details.items():
            click.echo(f"  {name:8}{value}")


@click.command()
def clear_cache() -> None:
    """Delete the cached crops, parses and latent codes of all photos. Models are not deleted."""
    from hairstyle.core import cache

    cache.clear()


@click.command()
@options.weights
def doctor(weights: Path | None) -> None:
    """Report the device, kernels and models that a transfer would use, and why."""
    import torch

    import stylegan2_ops
    from hairstyle.core.devices import has_bfloat16, select_device
    from hairstyle.core.weights import WeightsStore, load_model_table

    device, store = select_device(), WeightsStore(weights)
    missing_names = [
        model.name
        for model in load_model_table().values()
        if not (model.optional or store.get_path(model).exists())
    ]
    report = {
        "versions": f"hairstyle {version('hairstyle')}, torch {torch.__version__}",
        "device": f"{device}, in {'bfloat16' if has_bfloat16(device) else 'float32'}",
        "cpu": f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}",
        "models": f"{store.directory} ({', '.join(missing_names)} to be fetched)"
        if missing_names
        else f"{store.directory} (ready)",
        "cache": str(get_cache_directory()),
    }
    for device_type in ("cpu", "cuda"):
        status = stylegan2_ops.status(device_type)
        report[f"{device_type} ops"] = (
            f"{'compiled kernels' if status.compiled else 'PyTorch reference'}: {status.detail}"
        )
    for name, value in report.items():
        click.echo(f"{name:10}{value}")
