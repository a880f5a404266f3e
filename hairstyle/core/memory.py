"""Recognising allocation failures."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hairstyle.core.errors import OutOfMemoryError

# Matched by message and class name, so that this module imports neither PyTorch nor OpenCV.
_ALLOCATION_FAILURE = re.compile(
    r"DefaultCPUAllocator: |\(-4:Insufficient memory\)|std::bad_alloc"
    r"|(CUDA|CUDA error:|MPS backend) out of memory|STATUS_ALLOC_FAILED"
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether `error`, or an exception that it was raised from, is an allocation failure."""
    if error is None:
        return False
    library = type(error).__module__.partition(".")[0]
    is_native = isinstance(error, RuntimeError) or library == "cv2"
    return (
        isinstance(error, MemoryError)
        or (library, type(error).__name__) == ("torch", "OutOfMemoryError")
        or (is_native and _ALLOCATION_FAILURE.search(str(error)) is not None)
        or is_out_of_memory(error.__cause__)
    )


@contextmanager
def translate_allocation_errors() -> Iterator[None]:
    """Raise every library's allocation failure as an `OutOfMemoryError` with a one-line message."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise OutOfMemoryError(
            "out of memory; use a smaller photo, the fast preset or another device"
        ) from error
