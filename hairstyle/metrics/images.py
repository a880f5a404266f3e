"""PSNR, SSIM and LPIPS between two images, and KID and FID between two sets of images."""

import warnings
from functools import cached_property
from pickle import PicklingError
from tempfile import TemporaryDirectory

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3  # type: ignore[import-untyped]
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure
from torchmetrics.image.fid import FrechetInceptionDistance, NoTrainInceptionV3
from torchmetrics.image.kid import KernelInceptionDistance

from hairstyle.core.checkpoints import download_checkpoint, load_checkpoint
from hairstyle.core.errors import WeightsError
from hairstyle.core.weights import WeightsStore
from hairstyle.imaging.conversion import to_tensor
from hairstyle.metrics.guards import MAX_PSNR
from hairstyle.metrics.lpips_vgg import load_lpips
from hairstyle.parsing.network import IMAGENET_MEAN, IMAGENET_STD


class _IdentityExtractor(nn.Identity):
    """Passes precomputed (N, D) features to torchmetrics."""

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.num_features = features.shape[1]


class ImageMetrics:
    """Images are (H, W, 3) in 0..1. Each network is loaded when first needed."""

    def __init__(self, store: WeightsStore, device: torch.device, use_lpips: bool) -> None:
        self.store, self.device, self.use_lpips = store, device, use_lpips

    @cached_property
    def _lpips(self) -> nn.Module:
        return load_lpips(self.store).to(self.device).to(memory_format=torch.channels_last)

    @cached_property
    def _dinov2(self) -> nn.Module:
        from transformers import Dinov2Config, Dinov2Model, logging

        logging.disable_progress_bar()
        config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14)
        network = Dinov2Model.from_pretrained(
            None, config=config, state_dict=load_file(self.store.get("dinov2"))
        )
        return nn.Module.to(network, self.device).eval()

    @cached_property
    def _inception(self) -> nn.Module:
        path = download_checkpoint("FID's Inception", URL_INCEPTION_V3)
        # torch-fidelity unpickles without restriction, so it gets a copy made from the safely loaded weights.
        state = load_checkpoint(path)
        with TemporaryDirectory() as directory:
            try:
                torch.save(state, copy_path := f"{directory}/inception.pth")
                return NoTrainInceptionV3("inception-v3-compat", ["2048"], copy_path).to(self.device)
            except (PicklingError, RuntimeError, TypeError) as error:
                raise WeightsError(f"{path}: not FID's Inception weights") from error

    @torch.no_grad()
    def compare(self, image: np.ndarray, original: np.ndarray) -> dict[str, float]:
        """PSNR in dB, capped at MAX_PSNR; SSIM; and LPIPS-VGG if it is enabled."""
        actual, expected = (to_tensor(x, self.device) for x in (image, original))
        similarity = structural_similarity_index_measure(actual, expected, data_range=1.0)
        scores = {
            "psnr": min(float(peak_signal_noise_ratio(actual, expected, 1.0)), MAX_PSNR),
            "ssim": float(torch.as_tensor(similarity)),
        }
        return scores | (
            {"lpips": float(self._lpips(actual, expected, normalize=True))} if self.use_lpips else {}
        )

    @torch.no_grad()
    def extract_features(self, image: np.ndarray, extractor: str) -> Tensor:
        """(D,), from "dinov2" (its class token) or "inception"."""
        x = to_tensor(image, self.device)
        if extractor == "inception":
            return self._inception((255 * x).round().byte())[0].cpu()
        mean, std = x.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        x = (F.interpolate(x, 224, mode="bicubic", antialias=True) - mean) / std
        return self._dinov2(x).pooler_output[0].cpu()

    @staticmethod
    def compare_sets(features: list[Tensor], real_features: list[Tensor]) -> dict[str, float | None]:
        """The kernel and Fréchet distances between two sets of (D,) features; None for under two samples."""
        generated, real = torch.stack(features), torch.stack(real_features)
        subset_size = min(len(generated), len(real), 1000)
        if subset_size < 2:
            return dict.fromkeys(("kernel", "frechet"))
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng([]):  # KID warns about memory.
            torch.manual_seed(0)
            kernel = KernelInceptionDistance(_IdentityExtractor(real), subsets=20, subset_size=subset_size)
            frechet = FrechetInceptionDistance(_IdentityExtractor(real))
            for metric in (kernel, frechet):
                metric.update(real.double(), real=True)
                metric.update(generated.double(), real=False)
            return {"kernel": float(kernel.compute()[0]), "frechet": float(frechet.compute())}
