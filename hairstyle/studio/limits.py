"""The service's size limits and timeouts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 64 << 20  # For one request.
    upload_timeout_seconds: float = 120
    photo_pixels: int = 64_000_000  # For one photo.
    queue_size: int = 8  # Requests that are uploading, queued or running.
    store_bytes: int = 768 << 20  # For all photos and results; the least recently used are evicted first.
    store_ttl_seconds: float = 1800  # Counted from an entry's last use.
