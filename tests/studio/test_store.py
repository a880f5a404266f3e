from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from starlette.exceptions import HTTPException

from hairstyle.studio.limits import Limits
from hairstyle.studio.store import SessionStore


@dataclass
class Value:
    noun = "value"
    size: int


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr("hairstyle.studio.store.monotonic", lambda: clock.seconds)
    return clock


@pytest.fixture
def store(clock):
    return SessionStore(Limits(store_bytes=100, store_ttl_seconds=60))


def test_the_least_recently_used_entry_is_evicted(store):
    first, _, third = (store.add(Value(30), None) for _ in range(3))
    store.get(first, None, Value)
    store.evict()
    fourth = store.add(Value(30), None)
    assert set(store.entries) == {first, third, fourth}


def test_a_value_that_grows_counts_at_its_new_size(store):
    store.add(Value(40), None)
    key = store.add(value := Value(10), None)
    value.size = 70
    store.evict()
    assert (list(store.entries), store.entries.currsize) == ([key], 70)


def test_a_value_over_the_limit_evicts_only_itself(store):
    key = store.add(Value(40), None)
    store.add(Value(101), None)
    assert list(store.entries) == [key]


def test_only_a_read_by_the_owner_restarts_the_time_to_live(store, clock):
    used, unused = (store.add(Value(1), "owner") for _ in range(2))
    clock.seconds = 50
    store.get(used, "owner", Value)
    with pytest.raises(HTTPException, match="404"):
        store.get(unused, "other", Value)
    clock.seconds = 100
    store.evict()
    assert list(store.entries) == [used]
