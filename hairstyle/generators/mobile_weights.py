"""MobileStyleGAN's weights, read from the OpenVINO graphs in its author's wheel."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def _read_constants(wheel: ZipFile, network: str) -> dict[str, list[Tensor]]:
    """A graph's float constants in file order, by the type of layer that reads them."""
    graph = ElementTree.fromstring(wheel.read(f"random_face/data/{network}Network.xml"))
    blob = wheel.read(f"random_face/data/{network}Network.bin")
    types = {layer.get("id"): layer.attrib["type"] for layer in graph.iter("layer")}
    consumer_types = {edge.get("from-layer"): types[edge.get("to-layer")] for edge in graph.iter("edge")}
    constants = defaultdict(list)
    for layer in graph.iterfind("layers/layer[@type='Const']"):
        data = layer[0].attrib
        if data["element_type"] == "f32":
            values = np.frombuffer(blob, "<f4", int(data["size"]) // 4, int(data["offset"]))
            shape = [int(side) for side in data["shape"].split(",") if side]
            constants[consumer_types[layer.get("id")]].append(torch.tensor(values).view(shape))
    return constants


def _group_by_band(x: Tensor) -> Tensor:
    """Reorder outputs from (C of ll, then C triples) to four runs of C, which split without a copy."""
    low, high = x.tensor_split([len(x) // 4])
    return torch.cat([low, high.unflatten(0, (-1, 3)).transpose(0, 1).flatten(0, 1)])


def read_mobile_weights(path: Path) -> dict[str, Tensor]:
    with ZipFile(path) as wheel:
        mapping, synthesis = _read_constants(wheel, "Mapping"), _read_constants(wheel, "Synthesis")
    state: dict[str, Tensor] = {}
    for index, (weight, bias) in enumerate(zip(mapping["MatMul"], mapping["Reshape"], strict=True)):
        state |= {f"mapping.{index}.weight": weight, f"mapping.{index}.bias": bias}

    # The styles come first in the graph, in reverse order, so their biases precede the other addends.
    styles = ["stem.style"]
    for index in range(7):
        styles += [f"blocks.{index}.{name}" for name in ("up", "first.style", "second.style")]
    addends, gains = iter(synthesis["Add"]), iter(synthesis["Multiply"])
    for name, weight in zip(["image_style", *reversed(styles)], synthesis["MatMul"], strict=True):
        gain = 0.5 if name.endswith("up") else next(gains).item()  # The inverse Haar transform's factor.
        state |= {f"{name}.weight": gain * weight, f"{name}.bias": gain * next(addends)[0]}

    stem, *pointwise, image = synthesis["Convolution"]
    layers = [f"blocks.{index}.{name}" for index in range(7) for name in ("first", "second")]
    for name, spatial, pointwise_weight in zip(layers, synthesis["GroupConvolution"], pointwise, strict=True):
        state |= {
            f"{name}.spatial.weight": spatial[:, 0],
            f"{name}.pointwise.weight": pointwise_weight.flatten(1),
        }
    stem_noise, stem_bias = next(addends), next(addends)
    for name in layers:
        state |= {f"{name}.noise": next(addends), f"{name}.bias": next(addends).flatten()}
    state |= {"image.weight": 0.5 * image.flatten(1), "image.bias": 0.5 * next(addends).flatten()}

    constant = next(x for x in synthesis["Broadcast"] if x.ndim == 4)
    windows = F.unfold(constant, 3, padding=1).view(-1, 9, 16)
    response = torch.einsum("oik,ikp->opi", stem.flatten(2), windows)  # To each input channel's style.
    bias = response @ state.pop("stem.style.bias") + (stem_noise + stem_bias)[0].flatten(1)
    state["stem.weight"] = (
        _group_by_band(response @ state.pop("stem.style.weight")).transpose(0, 1).flatten(0, 1)
    )
    state["stem.bias"] = _group_by_band(bias).T.flatten()

    before_haar = ["image.weight", "image.bias"]
    before_haar += [f"blocks.{i}.second.{key}" for i in range(6) for key in ("pointwise.weight", "bias")]
    before_haar += [f"blocks.{i}.up.{key}" for i in range(7) for key in ("weight", "bias")]
    return state | {key: _group_by_band(state[key]) for key in before_haar}
