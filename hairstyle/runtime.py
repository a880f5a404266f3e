"""Process-wide settings of the allocator and the garbage collector, which only applications change."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def reuse_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system, since each reuse would cause page faults.

    This affects the whole process, so applications call it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
        mallopt(_M_ARENA_MAX, 1)  # Other threads' arenas release large blocks regardless of the thresholds.


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Pause garbage collection while PyTorch is imported, which allocates many objects and frees few.

    `gc.freeze()` would also skip them at exit, but nanobind then reports them as leaks.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
