"""The HTTP API."""

import asyncio
import io
import json
from copy import copy
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Form, Query, Request, Response, UploadFile
from PIL import Image
from pydantic import NonNegativeInt

from hairstyle.fitting.checks import require_clear_face
from hairstyle.fitting.colour_names import HAIR_COLOURS, NAMED_COLOURS
from hairstyle.imaging.io import check_output_size, encode_image
from hairstyle.studio.editing import render_edit_preview
from hairstyle.studio.errors import ApiError, attribute_errors, describe_errors
from hairstyle.studio.jobs import Job, Notice
from hairstyle.studio.photos import compute_hair_colour
from hairstyle.studio.schemas import (
    ColourInfo,
    EditPreview,
    FaceInfo,
    JobStatus,
    Omitted,
    PhotoInfo,
    StyleInfo,
    TransferForm,
)
from hairstyle.studio.session import ClientSession, get_session

DISPLAY_SIZE = 1600
NOTICES_HEADER = "Hairstyle-Notices"
ENCODER_OPTIONS: dict[str, dict[str, object]] = {"jpeg": {}, "webp": {"lossless": False, "quality": 92}}
BODY_ERRORS = (400, 408, 429)
router = APIRouter(responses=describe_errors(401, 403, 413, 422, 500, 503))
FormatParameter = Annotated[Literal["png", "jpeg", "webp"], Query(alias="format")]
SessionParameter = Annotated[ClientSession, Depends(get_session)]
FormParameter = Annotated[TransferForm, Form(media_type="multipart/form-data")]


def _describe_image_response(*error_statuses: int, is_result: bool = False) -> dict[str, Any]:
    subtypes = ("png", *ENCODER_OPTIONS) if is_result else ("jpeg",)
    success: dict[str, Any] = {"content": {f"image/{subtype}": {} for subtype in subtypes}}
    if is_result:
        success["headers"] = {
            NOTICES_HEADER: {"description": "A JSON list of Notice.", "schema": {"type": "string"}}
        }
    return {"response_class": Response, "responses": {200: success} | describe_errors(*error_statuses)}


def _format_notices(notices: list[Notice]) -> dict[str, str]:
    # json.dumps escapes all but printable ASCII, so a file's name cannot end the header.
    return {NOTICES_HEADER: json.dumps([asdict(notice) for notice in notices])}


def _create_result_response(job: Job, subtype: str) -> Response:
    content = job.result
    if subtype in ENCODER_OPTIONS:
        with Image.open(io.BytesIO(content)) as image, attribute_errors("format"):
            check_output_size(Path(f"result.{subtype}"), image.size)
            content = encode_image(image, subtype.upper(), **ENCODER_OPTIONS[subtype])
    return Response(content, media_type=f"image/{subtype}", headers=_format_notices(job.notices))


def _describe_job(key: str, job: Job) -> JobStatus:
    return JobStatus(
        id=key,
        state=job.state,
        backend=job.backend,
        stage=job.progress.stage,
        progress=job.progress.done,
        previews=job.preview_count,
        error=job.failure.detail if job.failure else None,
        failure=job.failure,
        notices=job.notices,
    )


@router.get("/health")
async def get_health() -> dict[str, str]:
    return {"status": "ok", "version": version("hairstyle")}


@router.post("/transfer", **_describe_image_response(404, *BODY_ERRORS, is_result=True))
async def run_transfer(
    form: FormParameter, session: SessionParameter, request: Request, subtype: FormatParameter = "png"
) -> Response:
    """The face photo at its full size, with the new hair. A client disconnect cancels the transfer."""
    transfer = await session.parse_transfer_form(form)
    job_queue, job = session.service.job_queue, Job(transfer.stylist.backend)
    future = job_queue.submit_job(job, transfer, is_detached=False)
    try:
        while not (await asyncio.wait([future], timeout=0.25))[0]:
            if await request.is_disconnected():
                return Response(status_code=499)
        await future
        return await asyncio.to_thread(_create_result_response, job, subtype)
    finally:
        job_queue.cancel_job(job)


@router.post("/jobs", status_code=202, responses=describe_errors(404, *BODY_ERRORS))
async def start_job(form: FormParameter, session: SessionParameter, previews: bool = False) -> JobStatus:
    """Start a transfer as an asynchronous job. Rendering `previews` makes it slower."""
    transfer = await session.parse_transfer_form(form)
    job = Job(transfer.stylist.backend, renders_previews=previews)
    session.service.job_queue.submit_job(job, transfer, is_detached=True)
    return _describe_job(session.service.store.add(job, session.id), job)


@router.get("/jobs/{key}", responses=describe_errors(404))
async def get_job_status(key: str, session: SessionParameter) -> JobStatus:
    return _describe_job(key, session.get_job(key))


@router.get("/jobs/{key}/preview", **_describe_image_response(404, 409))
async def get_job_preview(key: str, session: SessionParameter) -> Response:
    if not (preview := session.get_job(key).preview):
        raise ApiError("not_available", "the job has no preview")
    return Response(preview, media_type="image/jpeg")


@router.get("/jobs/{key}/result", **_describe_image_response(404, 409, is_result=True))
def get_job_result(key: str, session: SessionParameter, subtype: FormatParameter = "png") -> Response:
    job = copy(session.get_job(key))  # A cancellation clears the result of the original.
    if job.state != "done":
        raise ApiError("not_available", job.failure.detail if job.failure else f"the job is {job.state}")
    return _create_result_response(job, subtype)


@router.delete("/jobs/{key}", responses=describe_errors(404))
async def cancel_job(key: str, session: SessionParameter) -> JobStatus:
    """Cancel the job, and delete its preview and its result."""
    session.service.job_queue.cancel_job(job := session.get_job(key))
    return _describe_job(key, job)


@router.post("/photos", status_code=201, responses=describe_errors(*BODY_ERRORS))
async def upload_photo(
    photo: UploadFile,
    session: SessionParameter,
    face_index: Annotated[NonNegativeInt | Omitted, Form()] = None,
    requires_face: Annotated[
        bool, Form(description="If true, hair without a clear face is refused.")
    ] = False,
) -> PhotoInfo:
    """Store a photo or an embedding. Its id refers to the face at `face_index` by default."""
    service, stored = session.service, await session.read_upload(photo, "photo")
    stored.default_face_index = face_index
    with attribute_errors("photo"):
        head = await service.job_queue.submit_call(lambda: stored.get_head(service.stylist))
        if requires_face:
            require_clear_face(head)
    colour = await asyncio.to_thread(compute_hair_colour, head)
    height, width = stored.detected_faces[0].photo.pixels.shape[:2]
    faces = [
        FaceInfo(
            x=face.centre.real / width,
            y=face.centre.imag / height,
            size=0.55 * abs(face.frame.axis) / width,
            colour=colour if index == (face_index or 0) else None,
        )
        for index, face in enumerate(stored.detected_faces)
    ]
    return PhotoInfo(id=service.store.add(stored, session.id), width=width, height=height, faces=faces)


@router.get("/photos/{key}", **_describe_image_response(404))
def get_photo(key: str, session: SessionParameter) -> Response:
    """The photo as a JPEG for display: downscaled, with its EXIF orientation applied."""
    photo = session.get_uploaded_photo(key).detected_faces[0].photo
    return Response(encode_image(photo.downscale(DISPLAY_SIZE).to_image(), "JPEG"), media_type="image/jpeg")


@router.delete("/photos/{key}", status_code=204, responses=describe_errors(404))
async def delete_photo(key: str, session: SessionParameter) -> None:
    session.get_uploaded_photo(key)  # Raises 404 unless the session owns it.
    session.service.store.delete(key)


@router.post("/preview", responses=describe_errors(404, *BODY_ERRORS))
async def preview_edit(form: FormParameter, session: SessionParameter) -> EditPreview:
    """A low-resolution transfer by MichiGAN, with its hair mask and its orientation map."""
    transfer = await session.parse_transfer_form(form)
    render = partial(render_edit_preview, transfer.stylist)
    images = await session.service.job_queue.submit_call(lambda: transfer.run(render))
    return EditPreview(**images, notices=transfer.list_notices())


@router.get("/styles")
async def get_styles(session: SessionParameter) -> list[StyleInfo]:
    """The references that a photo field accepts by id."""
    return [
        StyleInfo.model_validate(
            x.labels | {"id": x.id, "name": x.name, "thumbnail": f"/api/styles/{quote(x.id, '')}/thumbnail"}
        )
        for x in session.service.styles.values()
    ]


@router.get("/styles/{key}/thumbnail", **_describe_image_response(404))
def get_style_thumbnail(key: str, session: SessionParameter) -> Response:
    if not (style := session.service.styles.get(key)):
        raise ApiError("not_found", "no style has that id")
    return Response(style.thumbnail, media_type="image/jpeg")


@router.get("/colors")
async def get_colours() -> list[ColourInfo]:
    """The main named hair colours."""
    return [ColourInfo(name=name, colour=f"#{bytes(NAMED_COLOURS[name]).hex()}") for name in HAIR_COLOURS]
