"""Write model-labelled person mattes: `python pipelines/amodal/mattes.py DIRECTORY`.

It imports nothing from the project, because it needs an environment of its own with `mediapipe==0.10.21`.
"""

import sys
from pathlib import Path

import cv2
import mediapipe


def write_mattes(directory: Path) -> None:
    """`mattes/STEM.png`, at 256 px, for each file in `images/`."""
    (directory / "mattes").mkdir(exist_ok=True)
    with mediapipe.solutions.selfie_segmentation.SelfieSegmentation() as segmenter:
        for path in sorted(directory.glob("images/*")):
            image = cv2.cvtColor(cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_2), cv2.COLOR_BGR2RGB)
            matte = segmenter.process(image).segmentation_mask
            cv2.imwrite(str(directory / "mattes" / f"{path.stem}.png"), (255 * matte).astype("uint8"))


if __name__ == "__main__":
    write_mattes(Path(sys.argv[1]))
