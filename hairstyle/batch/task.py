"""What a run does to each item, in a form that can be sent to a worker."""

import os
from functools import cached_property
from importlib.metadata import version
from typing import Any

from hairstyle.batch.columns import FILE_CONTROLS, SCALAR_DEFAULTS
from hairstyle.batch.manifest import Record, build_entry
from hairstyle.batch.plan import Item
from hairstyle.core.cache import compute_fingerprint
from hairstyle.core.catalogue import resolve_reference
from hairstyle.core.errors import PhotoError, SettingError
from hairstyle.core.files import compute_checksums
from hairstyle.core.presets import DEFAULT_PRESET, reject_unused_settings
from hairstyle.fitting.controls import Controls, select_keywords
from hairstyle.parsing.labels import DEFAULT_LABEL_ORDER, LABEL_ORDERS

RENDER_SUFFIX = ".render.jpg"  # As a PNG, it could have the name of another item's result.
# By stage. The gallery shows the PNG.
OUTPUT_SUFFIXES = {
    "crop": (".png",),
    "segment": (".png",),
    "embed": (".png", ".safetensors", ".npy"),
    "align": (".png", RENDER_SUFFIX, ".safetensors", ".npy"),
    "transfer": (".png",),
}
MODEL_DEFAULTS = {
    "preset": DEFAULT_PRESET,
    "backend": "latent",
    "generator": None,
    "michigan": None,
    "landmarks": None,
    "segmenter": None,
}
MODEL_PATH_SETTINGS = ("generator", "michigan", "landmarks", "segmenter")
MODEL_NAMES = ("mobile", "stylegan2", "dlib", "face-alignment")
MACHINE_SETTINGS = ("cache", "device", "weights")  # They change a result by no more than rounding.
SETTING_NAMES = {*SCALAR_DEFAULTS, *MODEL_DEFAULTS, *MACHINE_SETTINGS, "size", "label_order"}


def _resolve_model_path(setting: Any) -> Any:
    """Make a path or a pair of paths absolute, and leave the name of a model unchanged."""
    if isinstance(setting, tuple | list):
        return [os.path.abspath(path) for path in setting]
    return setting if setting is None or setting in MODEL_NAMES else os.path.abspath(setting)


def _resolve_stylist_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Apply this process's environment and working directory, which a Ray worker does not share."""
    settings = MODEL_DEFAULTS | {x: options[x] for x in (*MODEL_DEFAULTS, *MACHINE_SETTINGS) if x in options}
    settings["generator"] = settings["generator"] or os.environ.get("HAIRSTYLE_GENERATOR") or "mobile"
    if weights := options.get("weights") or os.environ.get("HAIRSTYLE_WEIGHTS"):
        settings["weights"] = os.path.abspath(os.path.expanduser(weights))
    return settings | {name: _resolve_model_path(settings[name]) for name in MODEL_PATH_SETTINGS}


class Task:
    def __init__(self, stage: str, options: dict[str, Any], reference_roles: tuple[str, ...] = ()) -> None:
        """`options` has SETTING_NAMES and keywords. `reference_roles` are those given for the whole run."""
        if stage not in OUTPUT_SUFFIXES:
            raise SettingError(f"there is no stage {stage!r}; choose from {', '.join(OUTPUT_SUFFIXES)}")
        if unknown := options.keys() - SETTING_NAMES - select_keywords(options).keys():
            raise SettingError(f"a batch has no setting {min(unknown)!r}")
        if stage in ("embed", "align") and options.get("backend", "latent") != "latent":
            raise SettingError(f"only the latent backend has the {stage} stage")
        reject_unused_settings(options.get("backend", "latent"), options)
        if (label_order := options.get("label_order", DEFAULT_LABEL_ORDER)) not in LABEL_ORDERS:
            raise SettingError(
                f"there is no label_order {label_order!r}; choose from {', '.join(LABEL_ORDERS)}"
            )
        self.stage, self.reference_roles, self.label_order = stage, reference_roles, label_order
        self.crop_size = int(options.get("size", 1024))
        self.controls = {name: options.get(name, default) for name, default in SCALAR_DEFAULTS.items()}
        self.controls |= select_keywords(options)
        self.stylist_settings = _resolve_stylist_settings(options)

    @property
    def edits_hair(self) -> bool:
        return self.stage in ("align", "transfer")

    @property
    def control_names(self) -> tuple[str, ...]:
        """The controls, other than references, that a list's row can set for this stage."""
        if self.edits_hair:
            return (*SCALAR_DEFAULTS, *FILE_CONTROLS)
        return () if self.stage == "segment" else ("face_index",)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that a result depends on besides its item, as the manifest records it."""
        models = {name: value for name in MODEL_DEFAULTS if (value := self.stylist_settings[name])}
        paths = [models[name] for name in MODEL_PATH_SETTINGS if name in models and name != "segmenter"]
        digest = compute_fingerprint(
            compute_checksums(*filter(os.path.isabs, [*paths, *models.get("segmenter", ())]))
        )
        settings: dict[str, Any] = {
            "stage": self.stage,
            "release": version("hairstyle"),
            "models": digest[:16],
        }
        settings |= models | self.controls
        if self.stage == "crop":
            settings["size"] = self.crop_size
        if self.label_order != DEFAULT_LABEL_ORDER:
            settings["label_order"] = self.label_order
        return settings

    def merge_settings(self, item: Item) -> dict[str, Any]:
        return self.settings | {name: x for name, x in item.controls.items() if name not in FILE_CONTROLS}

    def matches_settings(self, item: Item, recorded: object) -> bool:
        """A control that was added after the record was written has its default."""
        return isinstance(recorded, dict) and SCALAR_DEFAULTS | recorded == self.merge_settings(item)

    def list_output_names(self, item: Item) -> list[str]:
        return [item.name + suffix for suffix in OUTPUT_SUFFIXES[self.stage]]

    def build_record(self, item: Item, error: str | None, digests: dict[str, str] | None = None) -> Record:
        """The item's manifest record, without outputs or timings. `digests` is by input location."""
        inputs = item.input_files.items()
        return {
            "name": item.name,
            "status": "failed" if error else "done",
            "error": error,
            "inputs": {role: build_entry(x, (digests or {}).get(x.location)) for role, x in inputs},
            "outputs": {},
            "columns": item.columns,
            "settings": self.merge_settings(item),
            "seconds": {},
        }

    def find_item_error(self, item: Item) -> str | None:
        """Why the item's row or controls are invalid, if they are. No file is read."""
        if "face" not in item.photos:
            return "the row has no face"
        if not self.edits_hair:
            return None
        arguments: dict[str, Any] = (
            self.controls | item.controls | {x: y.path for x, y in item.photos.items() if x != "face"}
        )
        # Placeholders of the right type stand for the files' contents.
        arguments |= {x: [[(0, 0)]] if x == "strokes" else "" for x in FILE_CONTROLS if x in item.controls}
        try:
            Controls(**arguments)
            for role, file in item.photos.items():
                if role != "face" and not file.stamp:  # Raises for a bare name, with suggestions.
                    resolve_reference(file.name, os.path.dirname(file.path))
        except (SettingError, PhotoError) as error:
            return str(error)
        return None
