"""The networks that the stages use, each loaded once, when first needed."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from hairstyle.backends.michigan.checkpoints import SHIPPED_MODEL_NAMES, Networks, find_files, load_networks
from hairstyle.compositing.composite import Compositor
from hairstyle.compositing.dye_network import DyeNetwork
from hairstyle.compositing.matte import MatteEstimator
from hairstyle.compositing.matte_network import MatteNetwork
from hairstyle.core.arguments import check_path
from hairstyle.core.devices import select_device
from hairstyle.core.errors import SettingError, WeightsError
from hairstyle.core.files import PathLike, compute_checksums, get_cache_directory, write_atomically
from hairstyle.core.weights import WeightsStore, load_model_table
from hairstyle.fitting.amodal_network import AmodalNetwork
from hairstyle.fitting.network import FitNetwork
from hairstyle.generators.loading import load_generator
from hairstyle.generators.mobile import MobileStyleGAN
from hairstyle.generators.probe_fitting import fit_probes
from hairstyle.generators.probes import IMAGE_SIZE, Probes
from hairstyle.generators.protocol import Generator
from hairstyle.inversion.encoder import Encoder
from hairstyle.inversion.optimiser import Optimiser
from hairstyle.inversion.perceptual import PerceptualNetwork
from hairstyle.parsing.faces import FaceDetector
from hairstyle.parsing.landmarks import LandmarkNetwork
from hairstyle.parsing.network import ParserNetwork
from hairstyle.parsing.other_landmarks import load_landmarks
from hairstyle.parsing.parser import Parser
from hairstyle.parsing.segmenter import Detectron2Parser

log = logging.getLogger(__name__)


class Models:
    def __init__(
        self,
        generator: PathLike | None = None,
        device: str | torch.device | None = None,
        weights: PathLike | None = None,
        michigan: PathLike | None = None,
        landmarks: PathLike | None = None,
        segmenter: tuple[PathLike, PathLike] | None = None,
    ) -> None:
        paths = {"generator": generator, "michigan": michigan, "landmarks": landmarks, "weights": weights}
        if segmenter is not None:
            if not isinstance(segmenter, tuple | list) or len(segmenter) != 2:
                raise SettingError("segmenter must be a pair of paths: the config and the weights")
            paths |= {"segmenter's config": segmenter[0], "segmenter's weights": segmenter[1]}
        for name, path in paths.items():
            if path is not None:
                check_path(name, path)
        self.michigan_directory, self.landmarks, self.segmenter = michigan, landmarks, segmenter
        self.generator_source = generator or os.environ.get("HAIRSTYLE_GENERATOR") or "mobile"
        self.device, self.store = select_device(device), WeightsStore(weights)

    def _load[Network: nn.Module](self, build: Callable[[], Network], path: Path) -> Network:
        with torch.device("meta"):  # Skips a random initialisation that would be overwritten.
            network = build()
        network.load_state_dict(load_file(path), assign=True)
        network.to(self.device, torch.float32).to(memory_format=torch.channels_last)
        return network.eval().requires_grad_(False)

    @cached_property
    def parser(self) -> Parser:
        network = self._load(ParserNetwork, self.store.get("parser"))
        return Detectron2Parser(network, *map(Path, self.segmenter)) if self.segmenter else Parser(network)

    @cached_property
    def face_detector(self) -> FaceDetector:
        if self.landmarks:
            return FaceDetector(self.parser, load_landmarks(os.fspath(self.landmarks), self.device))
        return FaceDetector(self.parser, self._load(LandmarkNetwork, self.store.get("landmarks")))

    @cached_property
    def parsing_key(self) -> tuple[object, ...]:
        """What a crop and a parse depend on, besides the shipped weights."""
        return (
            self.device.type,
            str(self.landmarks),
            compute_checksums(self.landmarks, *(self.segmenter or ())),
        )

    @cached_property
    def fit(self) -> FitNetwork:
        return self._load(FitNetwork, self.store.get("fit"))

    @cached_property
    def amodal(self) -> AmodalNetwork:
        return self._load(AmodalNetwork, self.store.get("amodal"))

    @cached_property
    def compositor(self) -> Compositor:
        matting = MatteEstimator(self._load(MatteNetwork, self.store.get("matte")))
        return Compositor(matting, self._load(DyeNetwork, self.store.get("dye")))

    @cached_property
    def michigan(self) -> Networks:
        directory = self.michigan_directory
        paths = (
            [self.store.get(name) for name in SHIPPED_MODEL_NAMES]
            if directory is None
            else find_files(Path(directory))
        )
        return load_networks(paths, self.device)

    @cached_property
    def perceptual(self) -> PerceptualNetwork:
        return self._load(PerceptualNetwork, self.store.get("perceptual"))

    @cached_property
    def generator(self) -> Generator:
        return load_generator(self.generator_source, self.store.directory).to(self.device)

    @cached_property
    def encoder(self) -> Encoder | None:
        """Shipped for the mobile generator; None for any other."""
        if not isinstance(self.generator, MobileStyleGAN):
            return None
        return self._load(lambda: Encoder(self.generator), self.store.get("mobile-encoder"))

    @cached_property
    def optimiser(self) -> Optimiser:
        return Optimiser(self.generator, self.probes, self.perceptual, self.encoder)

    def preload_generator(self) -> None:
        """Load the default generator while the other models load. An error is raised at its first use."""
        if self.generator_source == "mobile" and self.store.get_path(load_model_table()["mobile"]).exists():
            ThreadPoolExecutor(1).submit(lambda: self.generator)

    @cached_property
    def probes(self) -> Probes:
        """Shipped for the mobile generator; for any other, fitted on first use and cached by its checksum."""
        generator = self.generator
        if isinstance(generator, MobileStyleGAN):
            return self._load(lambda: Probes(generator), self.store.get("mobile-probes"))
        if generator.resolution < IMAGE_SIZE:
            raise WeightsError(f"{self.generator_source}: a transfer needs {IMAGE_SIZE} px or more")
        # They also depend on the parser that labelled them, and have the architecture of the shipped ones.
        inputs = (generator.checksum, *(load_model_table()[x].sha256 for x in ("parser", "mobile-probes")))
        path = get_cache_directory() / "probes" / f"{'-'.join(x[:16] for x in inputs)}.safetensors"
        if not path.exists():
            log.info("Fitting probes to %s, once; this takes some minutes", self.generator_source)
            with write_atomically(path) as temporary_path:
                save_file(fit_probes(generator, self.parser)[0].state_dict(), temporary_path)
        return self._load(lambda: Probes(generator), path)
