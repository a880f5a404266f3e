"""A detectron2 Mask R-CNN that replaces the shipped parser's instances and hair mask."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hairstyle.core.checkpoints import load_checkpoint
from hairstyle.core.errors import SettingError, WeightsError
from hairstyle.imaging.conversion import to_uint8
from hairstyle.imaging.masks import blur_gaussian, fill_push_pull
from hairstyle.parsing.labels import Label
from hairstyle.parsing.network import FACE_INSTANCE, HAIR_INSTANCE, ParserNetwork
from hairstyle.parsing.parser import PADDING_GREY, Instance, Parse, Parser

# The two-class order is that of `pipelines.parser.coco`.
KINDS_BY_CLASS_COUNT = {1: (HAIR_INSTANCE,), 2: (FACE_INSTANCE, HAIR_INSTANCE)}
MIN_SCORE = 0.5


@contextmanager
def _translate_load_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # YAML, detectron2 and PyTorch share no narrower class.
        cause = "not of a Mask R-CNN for hair, or for face and hair" if path.exists() else "no such file"
        raise WeightsError(f"{path}: {cause}") from error


class Detectron2Parser(Parser):
    """The model has no ear, neck or clothing class, so the shipped parser labels everything but hair."""

    def __init__(self, network: ParserNetwork, config: Path, weights: Path) -> None:
        super().__init__(network)
        try:
            from detectron2.config import get_cfg
            from detectron2.engine import DefaultPredictor
        except ImportError as error:
            raise SettingError("--segmenter needs detectron2, which conda-forge has") from error
        settings = get_cfg()
        with _translate_load_errors(config):
            settings.merge_from_file(str(config.resolve(strict=True)), allow_unsafe=False)
            self.kinds = KINDS_BY_CLASS_COUNT[settings.MODEL.ROI_HEADS.NUM_CLASSES * settings.MODEL.MASK_ON]
            settings.MODEL.WEIGHTS, settings.MODEL.DEVICE = "", str(self.device)
            settings.MODEL.ROI_HEADS.SCORE_THRESH_TEST = MIN_SCORE
            self.predictor = DefaultPredictor(settings)
        # detectron2's own loader would run a pickle's code, and skip weights of the wrong shape.
        state = load_checkpoint(weights)
        with _translate_load_errors(weights):
            self.predictor.model.load_state_dict(state.get("model", state))

    def __call__(self, image: np.ndarray, valid: np.ndarray | None = None) -> Parse:
        base_parse = super().__call__(image, valid)
        padded = image if valid is None else np.where(valid[..., None], image, PADDING_GREY)
        detected = self.predictor(np.ascontiguousarray(to_uint8(padded)[..., ::-1]))["instances"].to("cpu")
        detections = zip(
            detected.pred_classes,
            detected.scores,
            detected.pred_boxes.tensor,
            detected.pred_masks,
            strict=True,
        )
        instances = [
            Instance(
                self.kinds[kind], float(score), box.numpy().view(np.complex64), blur_gaussian(mask.numpy(), 1)
            )
            for kind, score, box, mask in detections
        ]
        hair_masks = [x.mask for x in instances if x.kind == HAIR_INSTANCE]
        hair = np.maximum.reduce([np.zeros(image.shape[:2], np.float32), *hair_masks])
        probabilities = base_parse.probabilities.copy()
        probabilities[..., Label.HAIR] = 0
        non_hair = probabilities.sum(-1)
        probabilities = fill_push_pull(probabilities / (non_hair[..., None] + 1e-9), non_hair.clip(0, 1))
        probabilities *= 1 - hair[..., None]
        probabilities[..., Label.HAIR] = hair
        return Parse(probabilities, instances + [x for x in base_parse.instances if x.kind not in self.kinds])

    def predict_probabilities(self, image: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
        return self(image, valid).probabilities
