"""Processing a batch in parallel chunks on the CPU.

Much of a transfer runs on one core, and the rest scales poorly, so concurrent photos finish sooner.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import pairwise

import torch

MAX_WORKERS = 4  # Each worker thread uses about 0.5 GB.
_thread_state = threading.local()


def get_worker_count(device: torch.device) -> int:
    return min(MAX_WORKERS, torch.get_num_threads()) if device.type == "cpu" else 1


def raise_if_cancelled() -> None:
    """Long-running functions poll this, since KeyboardInterrupt reaches only the main thread."""
    if (cancelled := getattr(_thread_state, "cancelled", None)) and cancelled.is_set():
        raise CancelledError


def map_chunks_parallel[Item, Result](
    function: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item], device: torch.device
) -> list[Result]:
    """Compute `function(items)` in concurrent chunks, which divide PyTorch's threads equally."""
    chunk_count = min(get_worker_count(device), len(items))
    thread_count, cancelled = torch.get_num_threads(), threading.Event()
    if chunk_count < 2:
        return list(function(items))

    def initialise_thread() -> None:
        torch.set_num_threads(thread_count // chunk_count)  # OpenMP and MKL keep this for each thread.
        _thread_state.cancelled = cancelled

    boundaries = (len(items) * index // chunk_count for index in range(chunk_count + 1))
    chunks = [items[start:stop] for start, stop in pairwise(boundaries)]
    with ThreadPoolExecutor(chunk_count, initializer=initialise_thread) as pool:
        try:
            return [result for chunk in pool.map(function, chunks) for result in chunk]
        finally:
            cancelled.set()
            torch.set_num_threads(thread_count)  # This is also the default of new threads.
