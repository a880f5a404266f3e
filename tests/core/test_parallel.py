import threading
from concurrent.futures import CancelledError

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hairstyle.core.parallel import map_chunks_parallel, raise_if_cancelled

CPU = torch.device("cpu")


@pytest.fixture(scope="module", autouse=True)
def four_threads():
    original_count = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(original_count)


@given(st.lists(st.integers()))
def test_results_keep_their_order_and_the_threads_are_restored(items):
    assert map_chunks_parallel(lambda chunk: [-x for x in chunk], items, CPU) == [-x for x in items]
    assert torch.get_num_threads() == 4


def test_chunks_run_concurrently_and_share_the_threads():
    barrier = threading.Barrier(2, timeout=30)

    def process_chunk(chunk):
        barrier.wait()
        return [torch.get_num_threads()]

    assert map_chunks_parallel(process_chunk, "ab", CPU) == [2, 2]


def test_a_gpu_gets_the_whole_batch():
    assert map_chunks_parallel(lambda chunk: [chunk], "abc", torch.device("cuda")) == ["abc"]


def test_an_interrupt_cancels_the_other_chunks():
    started, stopped = threading.Event(), []

    def process_chunk(chunk):
        if chunk == "a":
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        with pytest.raises(CancelledError):
            for _ in range(3000):
                raise_if_cancelled()
                threading.Event().wait(0.01)
        stopped.append(chunk)

    with pytest.raises(KeyboardInterrupt):
        map_chunks_parallel(process_chunk, "ab", CPU)
    assert stopped == ["b"]
