"""Transfer jobs, and the single-threaded queue that runs the models."""

import asyncio
import io
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, ClassVar, Literal

from hairstyle.core.errors import HairstyleError
from hairstyle.core.memory import translate_allocation_errors
from hairstyle.core.progress import Progress
from hairstyle.imaging.io import encode_image, read_photo
from hairstyle.studio.errors import ApiError, ErrorInfo, attribute_errors, convert_error
from hairstyle.studio.photos import StoredPhoto
from hairstyle.stylist import Stylist

logger = logging.getLogger(__name__)
PREVIEW_INTERVAL_SECONDS = 1.0
MASK_NAME = "the mask"
JobState = Literal["queued", "running", "done", "failed", "cancelled"]


class JobCancelledError(Exception):
    """Raised from the progress callback, to abort the transfer."""


@dataclass(frozen=True)
class Notice:
    """A choice that the server made for the caller."""

    detail: str
    code: Literal["multiple_faces"]
    field: str


@dataclass(frozen=True, eq=False)
class TransferRequest:
    stylist: Stylist
    photos: dict[str, StoredPhoto]  # By role.
    controls: dict[str, Any]  # Those that are not images.
    mask: bytes | None = None

    def resolve_arguments(self) -> dict[str, Any]:
        """The keyword arguments of `Stylist.transfer`. Parses the photos, so it must run on the queue."""
        arguments = dict(self.controls)
        indices = {role: arguments.pop(f"{role}_index") for role in ("face", "hair")}
        if self.mask is not None:
            with attribute_errors("mask"):
                arguments["mask"] = read_photo(io.BytesIO(self.mask), MASK_NAME)
        for role, photo in self.photos.items():
            with attribute_errors(role):
                arguments[role] = photo.get_source(self.stylist, indices.get(role))
        return arguments

    def run[T](self, function: Callable[..., T], **keywords: Any) -> T:
        """Call `function` with the resolved arguments. An error about one input names its field."""
        try:
            with translate_allocation_errors():
                return function(**self.resolve_arguments(), **keywords)
        except HairstyleError as error:
            # The library's messages start with the name of the file that they are about.
            names = {role: photo.name for role, photo in self.photos.items()} | {"mask": MASK_NAME}
            roles = [role for role, name in names.items() if str(error).startswith(f"{name}:")]
            raise convert_error(error, roles[0] if len(roles) == 1 else None) from error

    def list_notices(self) -> list[Notice]:
        """One for each photo with several faces and no index. Faces are known only once they are detected."""
        return [
            Notice(f"{x.name} has {len(x.detected_faces)} faces; using the largest", "multiple_faces", role)
            for role, x in self.photos.items()
            if len(x.detected_faces) > 1
            and x.default_face_index is None
            and self.controls.get(f"{role}_index") is None
        ]


@dataclass(eq=False)
class Job:
    noun: ClassVar[str] = "job"
    backend: str
    renders_previews: bool = False
    state: JobState = "queued"
    progress: Progress = field(default_factory=lambda: Progress("queued", 0))
    preview_count: int = 0
    preview: bytes = field(default=b"", repr=False)  # JPEG
    result: bytes = field(default=b"", repr=False)  # PNG
    failure: ErrorInfo | None = None
    notices: list[Notice] = field(default_factory=list)
    cancel_event: threading.Event = field(default_factory=threading.Event)
    next_preview_time: float = 0

    @property
    def size(self) -> int:
        """The estimated memory use in bytes."""
        return len(self.preview) + len(self.result) + (1 << 16)

    def cancel(self) -> None:
        self.cancel_event.set()
        self.state, self.preview, self.result = "cancelled", b"", b""

    def _record_progress(self, progress: Progress) -> None:
        if self.renders_previews and progress.preview and monotonic() > self.next_preview_time:
            self.preview = encode_image(progress.preview(), "JPEG", quality=88)
            self.preview_count += 1
            self.next_preview_time = monotonic() + PREVIEW_INTERVAL_SECONDS
        self.state, self.progress = "running", Progress(progress.stage, progress.done)
        if self.cancel_event.is_set():
            raise JobCancelledError

    def run(self, request: TransferRequest) -> None:
        """Run the transfer. An exception is recorded in `failure`, and raised again for the caller."""
        try:
            self._record_progress(Progress("read", 0))
            result = request.run(request.stylist.transfer, watch=self._record_progress)
            self.notices = request.list_notices()
            for photo in request.photos.values():
                photo.cache_embeddings(request.stylist, result.embeddings)
            self.result = encode_image(result.image, "PNG")
            self._record_progress(Progress("done", 1))
            self.state = "done"
        except JobCancelledError:
            self.cancel()
        except Exception as error:
            if not isinstance(error, ApiError):
                logger.exception("A job failed")
            self.failure, self.state = convert_error(error).info, "failed"
            self.notices = request.list_notices()
            raise


class JobQueue:
    """Not thread-safe: call its methods only from the event loop."""

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(1, "job-queue")
        self.reserved_slot_count = 0
        self.futures: dict[Job, asyncio.Future[None]] = {}  # Of the queued and running jobs.

    @contextmanager
    def reserve_slot(self, is_required: bool) -> Iterator[None]:
        self.reserved_slot_count += is_required
        try:
            yield
        finally:
            self.reserved_slot_count -= is_required

    def submit_call[T](self, function: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self.executor.submit(translate_allocation_errors()(function)))

    def submit_job(self, job: Job, request: TransferRequest, is_detached: bool) -> asyncio.Future[None]:
        """A detached job outlives its HTTP request, so it reserves its own slot."""

        def release_job(future: asyncio.Future[None]) -> None:
            self.reserved_slot_count -= is_detached
            del self.futures[job]
            if not future.cancelled():
                future.exception()  # Marks it as retrieved; the job has recorded it.

        self.reserved_slot_count += is_detached
        future = self.futures[job] = self.submit_call(lambda: job.run(request))
        future.add_done_callback(release_job)
        return future

    def cancel_job(self, job: Job) -> None:
        job.cancel()
        if job in self.futures:
            self.futures[job].cancel()

    def close(self) -> None:
        for job in list(self.futures):
            self.cancel_job(job)
        self.executor.shutdown(cancel_futures=True)
