"""Time the service and its previews: `python -m pipelines.benchmarks.service FACE HAIR`."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter, sleep

import click
import httpx
import psutil

from hairstyle.runtime import reuse_freed_memory
from hairstyle.stylist import Stylist
from pipelines.benchmarks.timing import measure_seconds
from pipelines.options import FILE


def _measure_first_preview(client: httpx.Client, face: str, style: str) -> float:
    start = perf_counter()
    job = client.post("jobs?previews=true", data={"face": face, "hair": style}).json()
    while not client.get(f"jobs/{job['id']}").json()["previews"]:
        sleep(0.05)
    duration = perf_counter() - start
    client.delete(f"jobs/{job['id']}")
    return duration


def _report_timings(client: httpx.Client, face: Path, hair: Path) -> None:
    files, stylist = {"face": face.read_bytes(), "hair": hair.read_bytes()}, Stylist(cache=False)
    api_seconds = measure_seconds(lambda: stylist.transfer(face, hair), repeat_count=3)
    http_seconds = measure_seconds(
        lambda: client.post("transfer", files=files).raise_for_status(), repeat_count=3
    )
    click.echo(
        f"transfer: API {api_seconds:.2f} s, "
        f"HTTP with its PNG {http_seconds:.2f} s ({http_seconds / api_seconds - 1:+.0%})"
    )
    start, photo = perf_counter(), client.post("photos", files={"photo": files["face"]}).json()
    click.echo(f"upload {perf_counter() - start:.2f} s")
    click.echo(
        f"first preview of an unused style {_measure_first_preview(client, photo['id'], 'shag'):.2f} s"
    )
    x, y = photo["width"] * photo["faces"][0]["x"], photo["height"] * photo["faces"][0]["y"]
    face_size = photo["width"] * photo["faces"][0]["size"]
    edits = {
        "style": {"hair": "shag"},
        "three references": {"shape": "shag", "structure": "afro", "appearance": "rose"},
        "stroke": {
            "strokes": json.dumps([[[x - 0.2 * face_size, y - 0.8 * face_size], [x, y - 0.7 * face_size]]])
        },
        "colour": {"color": "auburn"},
    }
    for name, edit in edits.items():
        post = partial(client.post, "preview", data={"face": photo["id"]} | edit)
        post().raise_for_status()
        click.echo(f"edit, {name}: {measure_seconds(post):.2f} s")


@click.command()
@click.argument("face", type=FILE)
@click.argument("hair", type=FILE)
def main(face: Path, hair: Path) -> None:
    reuse_freed_memory()
    arguments = [sys.executable, "-m", "hairstyle", "serve", "--port", "0"]
    with psutil.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[1]
            _report_timings(httpx.Client(base_url=f"{url}api", timeout=120, trust_env=False), face, hair)
            click.echo(f"the server's RSS is {server.memory_info().rss / 2**30:.2f} GiB")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
