from concurrent.futures import ThreadPoolExecutor

import diskcache
import numpy as np
import pytest

from hairstyle.core import cache
from hairstyle.core.cache import Cache
from hairstyle.core.files import get_cache_directory
from hairstyle.inversion.optimiser import Optimiser


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HAIRSTYLE_CACHE", str(tmp_path))
    return get_cache_directory() / "codes"


def create_entry(value):
    return {"x": np.full(100_000, value, np.uint8)}


def test_an_entry_round_trips_in_a_private_directory(directory):
    directory.mkdir(0o755)
    Cache(True).put("key", create_entry(7))
    array = Cache(True).get("key")["x"]
    assert array.tolist() == [7] * 100_000 and array.flags.writeable
    assert directory.stat().st_mode & 0o777 == 0o700
    assert Cache(False).get("key") is None
    cache.clear()
    assert not directory.exists()


def test_the_least_recently_used_entries_are_evicted(directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2_000_000)
    for index in range(30):
        Cache(True).put(str(index), create_entry(index))
        assert Cache(True).get("0")["x"][0] == 0
    assert Cache(True).get("1") is None and Cache(True).get("29")["x"][0] == 29
    assert sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) <= 2_000_000


@pytest.mark.parametrize("pattern", ["*.val", "cache.db"])
def test_a_damaged_file_is_a_miss_and_the_cache_recovers(directory, pattern):
    Cache(True).put("key", create_entry(1))
    next(directory.rglob(pattern)).write_text("damaged" * 100)
    assert Cache(True).get("key") is None
    Cache(True).put("key", create_entry(2))
    assert Cache(True).get("key")["x"][0] == 2 and len(list(directory.rglob("*.val"))) == 1


def test_an_unusable_directory_is_a_miss(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HAIRSTYLE_CACHE", str(tmp_path / "file"))
    Cache(True).put("key", create_entry(1))
    assert Cache(True).get("key") is None


def test_files_that_no_database_indexes_are_deleted(directory):
    directory.mkdir()
    (stale_path := directory / f"{'0' * 64}.safetensors").write_bytes(b"codes")
    assert Cache(True).get("0" * 64) is None and not stale_path.exists()


def test_a_pickled_value_is_never_unpickled(directory, malicious_object):
    with diskcache.Cache(directory) as database:
        database["key"] = malicious_object
    assert Cache(True).get("key") is None


def test_concurrent_first_writes_are_all_stored(directory):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: Cache(True).put(str(index), create_entry(index)), range(8)))
    assert [Cache(True).get(str(index))["x"][0] for index in range(8)] == list(range(8))


def test_a_photo_is_parsed_and_embedded_once(directory, stylist, face_path, monkeypatch):
    first = stylist.embed(face_path)
    monkeypatch.setattr(stylist.models, "face_detector", None)
    monkeypatch.setattr(stylist.models, "parser", None)
    monkeypatch.setattr(Optimiser, "fit_w_plus", None)
    second = stylist.embed(face_path)
    assert second.head.key == first.head.key and second.features.equal(first.features)
