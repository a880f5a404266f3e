"""LPIPS-VGG, with its backbone from the checksummed weights table instead of torchvision's download."""

import warnings
from pathlib import Path

import lpips
from safetensors import safe_open

from hairstyle.core.checkpoints import load_checkpoint
from hairstyle.core.weights import WeightsStore

LINEAR_WEIGHTS = Path(lpips.__file__).parent / "weights/v0.1/vgg.pth"


def load_lpips(store: WeightsStore) -> lpips.LPIPS:
    # `pretrained=True` calls torch.load, which rejects the pre-1.6 format of LINEAR_WEIGHTS.
    with warnings.catch_warnings(action="ignore"):  # lpips passes torchvision a deprecated argument.
        network = lpips.LPIPS(pretrained=False, net="vgg", pnet_rand=True, verbose=False)
    linear_state = load_checkpoint(LINEAR_WEIGHTS)  # Its keys are linK.*, where the list's are K.*.
    network.lins.load_state_dict({key.removeprefix("lin"): x for key, x in linear_state.items()})
    with safe_open(store.get("vgg16"), "pt") as file:
        # The backbone's keys are sliceK.N.weight, where torchvision's are features.N.weight.
        keys = network.net.state_dict()
        network.net.load_state_dict(
            {key: file.get_tensor(f"features.{key.partition('.')[2]}") for key in keys}
        )
    return network.eval().requires_grad_(False)
