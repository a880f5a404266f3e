"""Timing functions, and the unit that makes times comparable between machines."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import psutil
import torch

from hairstyle.core.devices import has_bfloat16

CPU = torch.device("cpu")


def measure_seconds(
    function: Callable[[], object], device: torch.device = CPU, repeat_count: int = 5
) -> float:
    """The median duration of `function` over `repeat_count` runs, after one warm-up run."""
    call_count = 20 if device.type == "cuda" else 1  # Amortises the CUDA synchronisation.
    durations = []
    for _ in range(repeat_count + 1):
        start = perf_counter()
        for _ in range(call_count):
            function()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        durations.append((perf_counter() - start) / call_count)
    return median(durations[1:])


def measure_unit() -> float:
    """The duration, in seconds, of a float32 2048x2048 matrix product on the CPU."""
    x = torch.randn(2048, 2048)
    return measure_seconds(lambda: x @ x, repeat_count=9)


def measure_peak_flops(device: torch.device) -> float:
    """FLOP/s of a 2048x2048 matrix product on `device`, in the dtype that the networks use."""
    x = torch.randn(2048, 2048, device=device, dtype=torch.bfloat16 if has_bfloat16(device) else None)
    return 2 * 2048**3 / measure_seconds(lambda: x @ x, device)


def measure_command(*arguments: str | Path, check: bool = True) -> tuple[float, float]:
    """Run `hairstyle` with `arguments`; return its duration in seconds and its peak RSS in GiB."""
    start, peak_bytes = perf_counter(), 0
    with psutil.Popen([sys.executable, "-m", "hairstyle", *arguments], stdout=subprocess.DEVNULL) as process:
        # Polled, since ru_maxrss would include this process's memory from before the fork.
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            sleep(0.01)
    if check and process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return perf_counter() - start, peak_bytes / 2**30
