"""Request and response models, from which the OpenAPI document is generated."""

from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field, Json, NonNegativeInt
from pydantic.json_schema import SkipJsonSchema

from hairstyle.core.presets import BACKENDS, PRESETS
from hairstyle.studio.errors import ErrorInfo
from hairstyle.studio.jobs import JobState, Notice

if TYPE_CHECKING:  # A type checker cannot evaluate a computed Literal.
    PresetName = str
    BackendName = str
else:
    PresetName, BackendName = Literal[*PRESETS], Literal[*BACKENDS]

Omitted = SkipJsonSchema[None]  # A form can omit a field, but cannot send null.
ColourField = Annotated[str, Field(max_length=64)]
PhotoField = Annotated[
    UploadFile | str,
    Field(description="A photo, embedding or codes file, or the id of an uploaded photo or of a style."),
]


class TransferForm(BaseModel):
    """The controls of `hairstyle transfer`."""

    model_config = ConfigDict(extra="forbid")

    face: PhotoField
    hair: PhotoField | Omitted = None
    shape: PhotoField | Omitted = None
    structure: PhotoField | Omitted = None
    appearance: PhotoField | Omitted = None
    fringe: PhotoField | Omitted = None
    beard: PhotoField | Omitted = Field(None, description="A reference, as for `hair`, or none to shave.")
    mask: UploadFile | Omitted = Field(None, description="The hair's outline, painted over the face photo.")
    strokes: Json | Omitted = Field(None, description="JSON: a list of lines, each a list of [x, y].")
    color: ColourField | Omitted = Field(None, description="own, a name, a salon code or a hex code.")
    roots: ColourField | Omitted = Field(None, description="The colour near the scalp, as for `color`.")
    ends: ColourField | Omitted = Field(None, description="The colour of the ends, as for `color`.")
    highlights: ColourField | Omitted = Field(None, description="The colour of some locks, as for `color`.")
    length: Annotated[str, Field(max_length=64)] | Omitted = Field(
        None, description="ears, chin, shoulder, or a change such as -10cm."
    )
    bald: bool = False
    strength: float = Field(1, ge=0, le=1)
    face_index: NonNegativeInt | Omitted = None
    hair_index: NonNegativeInt | Omitted = None
    seed: int = Field(0, ge=0)
    composite: bool = Field(True, description="If false, the result is the backend's own image.")
    preset: PresetName | Omitted = None
    backend: BackendName | Omitted = None


class JobStatus(BaseModel):
    id: str
    state: JobState
    backend: str
    stage: str
    progress: float
    previews: int = Field(description="The number of previews rendered so far.")
    error: str | None = Field(description="The `detail` of `failure`.")
    failure: ErrorInfo | None = Field(description="Why the job failed.")
    notices: list[Notice]


class FaceInfo(BaseModel):
    x: float = Field(description="The face's centre, as a fraction of the photo's width.")
    y: float = Field(description="The face's centre, as a fraction of the photo's height.")
    size: float = Field(description="The face's width, as a fraction of the photo's width.")
    colour: str | None = Field(description="The mean hair colour; only for the photo's default face.")


class PhotoInfo(BaseModel):
    id: str
    width: int
    height: int
    faces: list[FaceInfo] = Field(description="In descending order of size.")


class StyleInfo(BaseModel):
    """Only a built-in style has a length, texture, colour and beard."""

    id: str
    name: str
    thumbnail: str = Field(description="The URL of a JPEG of at most 256 px, relative to the server.")
    length: Literal["short", "medium", "long"] | None = None
    texture: Literal["straight", "wavy", "curly", "coily"] | None = None
    colour_name: str | None = None
    colour: str | None = Field(None, description="The mean hair colour.")
    beard: bool | None = Field(None, description="Whether the face has a beard.")


class ColourInfo(BaseModel):
    name: str = Field(description="A value for the `color` field.")
    colour: str = Field(description="Its hex code.")


class EditPreview(BaseModel):
    """Each image is a data URL, with the aspect ratio of the face photo."""

    image: str
    mask: str
    orientation: str
    notices: list[Notice]
