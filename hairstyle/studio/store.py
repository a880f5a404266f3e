"""Clients' photos and results, held only in memory."""

import secrets
import threading
from dataclasses import dataclass
from operator import attrgetter
from time import monotonic
from typing import ClassVar, Protocol

from cachetools import TTLCache

from hairstyle.studio.errors import ApiError
from hairstyle.studio.limits import Limits


class Storable(Protocol):
    noun: ClassVar[str]  # For error messages.

    @property
    def size(self) -> int:
        """In bytes. It can change while the value is stored."""


@dataclass(frozen=True)
class _Entry:
    value: Storable
    owner: str | None
    size: int  # At insertion.


class SessionStore:
    """An LRU cache with unguessable keys. An entry stored with a session cookie requires that cookie."""

    def __init__(self, limits: Limits) -> None:
        self.lock = threading.Lock()
        self.entries = TTLCache[str, _Entry](
            limits.store_bytes, limits.store_ttl_seconds, lambda: monotonic(), getsizeof=attrgetter("size")
        )

    def _insert_entry(self, key: str, value: Storable, owner: str | None) -> None:
        # Iteration counts as use, in insertion order. Removing the key first makes that the LRU order.
        self.entries.pop(key, None)
        if (size := value.size) <= self.entries.maxsize:
            self.entries[key] = _Entry(value, owner, size)

    def add(self, value: Storable, owner: str | None) -> str:
        self.evict()
        with self.lock:
            self._insert_entry(key := secrets.token_urlsafe(24), value, owner)
        return key

    def get[Value: Storable](self, key: str, session: str | None, value_type: type[Value]) -> Value:
        """Return the value, and restart its time to live."""
        self.evict()
        with self.lock:
            entry = self.entries.get(key)
            if not (entry and entry.owner in (None, session) and isinstance(entry.value, value_type)):
                raise ApiError("not_found", f"no {value_type.noun} has that id; it may have expired")
            self._insert_entry(key, entry.value, entry.owner)
            return entry.value

    def delete(self, key: str) -> None:
        with self.lock:
            self.entries.pop(key, None)

    def evict(self) -> None:
        """Free the expired entries, and account for values whose size has changed."""
        with self.lock, self.entries.timer:  # The timer is frozen, so nothing expires during iteration.
            self.entries.expire()
            for key, entry in list(self.entries.items()):
                if entry.value.size != entry.size and key in self.entries:
                    self._insert_entry(key, entry.value, entry.owner)
