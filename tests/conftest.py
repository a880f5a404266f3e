import json
import os
import shutil
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
ROOT = Path(__file__).parents[1]


def skip_or_fail_in_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    directory = ROOT.parent / "shared"
    if not directory.is_dir():
        pytest.skip("needs the conformance files and photos in ../shared")
    return directory


@pytest.fixture(scope="session")
def conformance(shared):
    """Load a case: its pseudo-random weights, in the authors' layout, and their code's inputs and outputs."""

    def require_file(name):
        if not (path := shared / "reference" / name).is_file():
            skip_or_fail_in_ci(f"../shared has no reference/{name}")
        return path

    def create_weight(key, spec, arrays):
        import torch

        if spec.get("stored"):
            return arrays[key]
        if "values" in spec:
            return torch.tensor(spec["values"], dtype=getattr(torch, spec.get("dtype", "float32")))
        normal = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(spec["shape"])
        return torch.tensor(spec["mean"] + spec["std"] * normal, dtype=torch.float32)

    def load_case(name, has_weights=True):
        with np.load(require_file(f"{name}.npz")) as archive:
            import torch  # After the check, so that reporting a missing file is fast.

            arrays = {key: torch.tensor(x) for key, x in archive.items()}
        specs = json.loads(require_file(f"{name}.json").read_text()) if has_weights else {}
        state = {key: create_weight(key, spec, arrays).reshape(spec["shape"]) for key, spec in specs.items()}
        return state, arrays

    return load_case


@pytest.fixture(scope="session")
def save_legacy():
    """`torch.save` in the format from before PyTorch 1.6."""
    import torch

    return partial(torch.save, _use_new_zipfile_serialization=False)


@pytest.fixture
def malicious_object(tmp_path):
    """An object that creates a directory when unpickled. The test fails if that happens."""
    marker = tmp_path / "code-was-executed"

    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    yield CreatesDirectory()
    assert not marker.exists()


@pytest.fixture(scope="session")
def face_path():
    return ROOT / "examples/face.jpg"


@pytest.fixture(scope="session")
def hair_path():
    return ROOT / "examples/hair.jpg"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests share the user's downloaded models, and nothing else."""
    with pytest.MonkeyPatch.context() as patch:
        if "HAIRSTYLE_WEIGHTS" not in os.environ:
            patch.setenv("HAIRSTYLE_WEIGHTS", str(platformdirs.user_cache_path("hairstyle") / "weights"))
        patch.setenv("HAIRSTYLE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("HAIRSTYLE_GENERATOR", raising=False)
        yield


@pytest.fixture(scope="session")
def stylist():
    from hairstyle import Stylist

    return Stylist("fast")


@pytest.fixture(scope="session")
def optimiser(stylist):
    return stylist.models.optimiser


@pytest.fixture(scope="session")
def embeddings(stylist, face_path, hair_path):
    return stylist.embed(face_path), stylist.embed(hair_path)


@pytest.fixture(scope="session")
def couple(face_path, hair_path):
    """Both example faces in one photo, the first the larger, with their hair touching."""
    from PIL import Image

    photo = Image.new("RGB", (1000, 700), "#8a939b")
    photo.paste(Image.open(hair_path).resize((480, 480)), (480, 130))
    photo.paste(Image.open(face_path).resize((600, 600)).crop((0, 0, 510, 600)), (40, 60))
    return photo


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        skip_or_fail_in_ci("needs chromium on the PATH")
    flags = ["--disable-quic", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    # Only loopback resolves, so neither Chromium nor the page can reach the internet.
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)
