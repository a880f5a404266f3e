import os
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hairstyle import SettingError
from hairstyle.batch import ray_cluster, run
from hairstyle.batch.ray_resources import ActorAllocation, allocate_actors
from hairstyle.batch.task import Task

# The actor class is defined in `__main__`, so Ray sends it to the workers by value.
CRASHING_RUN = """
import os
from hairstyle.batch import ray_engine
from hairstyle.cli import main

def append_line(name, text):
    with open(os.path.join(DIRECTORY, name), "a") as file:
        print(text, file=file)

class CrashingActor(ray_engine.WorkerActor):
    def __init__(self, *arguments):
        import ray
        from hairstyle.stylist import Stylist

        def prepare_or_crash(stylist, photo, *arguments, prepare=Stylist.prepare_reference):
            append_line("attempts.txt", os.path.basename(photo.name))
            if photo.name.endswith("a.png"):
                os._exit(1)
            return prepare(stylist, photo, *arguments)

        Stylist.prepare_reference = prepare_or_crash
        append_line("actors.txt", ray.get_runtime_context().get_actor_id())
        super().__init__(*arguments)

DIRECTORY = os.getcwd()
ray_engine.WorkerActor = CrashingActor
main("batch faces -o ray --color auburn --engine ray --workers 2 --batch-size 1".split())
"""


def build_nodes(*resources):
    return [{"Alive": True, "Resources": x} for x in resources] + [{"Alive": False, "Resources": {"CPU": 1}}]


@pytest.mark.parametrize(
    "resources, device, workers, expected",
    [
        ([{"CPU": 8}], "auto", None, (4, 2)),
        ([{}, {"CPU": 8}], "auto", None, (4, 2)),
        ([{"CPU": 3}, {"CPU": 3}], "auto", None, (2, 3)),
        ([{"CPU": 2}], "auto", 3, (3, 0.5)),
        ([{}], "auto", 3, (3, 2)),
        ([{"CPU": 64}, {"CPU": 8, "GPU": 4}], "auto", None, (4, 2, 1)),
        ([{"CPU": 1}, {"CPU": 16, "GPU": 2}], "auto", None, (2, 8, 1)),
        ([{"CPU": 8, "GPU": 2}], "auto", 3, (3, 2, 0.5)),
        ([{"CPU": 8, "GPU": 2}], "cpu", None, (4, 2)),
    ],
)
def test_actor_allocation(resources, device, workers, expected):
    assert allocate_actors(build_nodes(*resources), device, workers, 100) == ActorAllocation(*expected)


@given(
    st.lists(st.fixed_dictionaries({"CPU": st.integers(1, 64), "GPU": st.integers(0, 4)}), min_size=1),
    st.none() | st.integers(1, 100),
)
def test_every_actor_fits_on_some_node(resources, workers):
    allocation = allocate_actors(build_nodes(*resources), "auto", workers, 1000)
    capacity = 0
    for node in resources:
        limits = [(node["CPU"], allocation.cpus_per_actor), (node["GPU"], allocation.gpus_per_actor)]
        # A fraction cannot span two devices.
        capacity += min(total // x if x >= 1 else total * int(1 / x) for total, x in limits if x)
    assert capacity >= allocation.actor_count >= 1


def test_a_cluster_without_cpus_is_rejected():
    with pytest.raises(SettingError, match="has no CPUs"):
        allocate_actors(build_nodes({"memory": 1e9}), "auto", None, 10)


@pytest.mark.parametrize("options, expected", [({}, "variable"), ({"weights": "option"}, "option")])
def test_the_weights_directory_reaches_a_worker_as_an_absolute_path(tmp_path, monkeypatch, options, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HAIRSTYLE_WEIGHTS", "variable")
    serialised = pickle.dumps(Task("crop", options))
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.delenv("HAIRSTYLE_WEIGHTS")
    assert pickle.loads(serialised).stylist_settings["weights"] == str(tmp_path / expected)


def test_no_cluster_starts_if_it_would_listen_on_the_network(monkeypatch):
    mock_ray = SimpleNamespace(is_initialized=lambda: False)
    monkeypatch.setitem(sys.modules, "ray", mock_ray)
    monkeypatch.setattr(ray_cluster, "_import_ray", lambda: mock_ray)
    for name in ("RAY_ADDRESS", ray_cluster.MULTI_NODE_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(SettingError, match="already imported"), ray_cluster.connect_to_ray(None):
        pass


def collect_addresses_until_exit(process, timeout=600):
    """The local IP addresses of the sockets of `process` and its descendants, sampled while it runs."""
    addresses, deadline = set(), time.monotonic() + timeout
    while process.poll() is None:
        if time.monotonic() > deadline:
            process.terminate()
            pytest.fail(f"the run did not finish in {timeout} s")
        with suppress(psutil.NoSuchProcess):
            for child in (process, *process.children(recursive=True)):
                addresses |= {x.laddr.ip.removeprefix("::ffff:") for x in child.net_connections()}
        time.sleep(3)
    return addresses


def test_ray_gives_the_local_results_on_loopback_and_isolates_a_crash(faces, shared_models, read_records):
    """This is the only test that starts a cluster, because that is slow."""
    # Ray lowers its workers' priority, which starves them on a busy machine.
    environment = os.environ | {"RAY_ADDRESS": "", "RAY_worker_niceness": "0"}
    with psutil.Popen([sys.executable, "-c", CRASHING_RUN], env=environment) as process:
        addresses = collect_addresses_until_exit(process)
    assert process.returncode == 1 and addresses and addresses <= {"127.0.0.1", "::1"}
    assert len(set(Path("actors.txt").read_text().split())) == 2  # A restarted actor keeps its id.
    assert Path("attempts.txt").read_text().splitlines().count("a.png") == 3
    records = read_records("ray")
    assert "a.png: its Ray worker died in 2 attempts" in records.pop("a.png")["error"]
    assert [record["status"] for record in records.values()] == ["done", "done"]
    assert run("transfer", "faces", "out", color="auburn").done == 3
    for name in records:
        local, remote = (np.array(Image.open(f"{x}/{name}.png"), int) for x in ("out", "ray"))
        assert np.abs(local - remote).mean() < 0.2  # Another number of threads rounds differently.
