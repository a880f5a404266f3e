"""The service's shared state, and one client's access to it."""

import asyncio
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Request, UploadFile

from hairstyle.core.catalogue import format_style_id
from hairstyle.core.names import format_suggestions
from hairstyle.core.presets import reject_unused_settings
from hairstyle.fitting.colour_names import parse_colour
from hairstyle.fitting.controls import ACCENTS, REFERENCES, Controls, is_keyword, normalise_strokes
from hairstyle.fitting.length_names import parse_length
from hairstyle.imaging.io import check_photo
from hairstyle.inversion.code_files import is_code_file
from hairstyle.inversion.sources import decode_latent_source
from hairstyle.studio.errors import ApiError, attribute_errors
from hairstyle.studio.jobs import Job, JobQueue, TransferRequest
from hairstyle.studio.limits import Limits
from hairstyle.studio.photos import StoredPhoto
from hairstyle.studio.schemas import TransferForm
from hairstyle.studio.store import SessionStore
from hairstyle.studio.styles import ServedStyle
from hairstyle.stylist import Stylist

SESSION_COOKIE = "hairstyle-session"
MAX_SUGGESTED_LENGTH = 64  # Bounds the time that matching takes.
FIELD_VALIDATORS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("color", *ACCENTS), parse_colour),
    "length": parse_length,
    "strokes": normalise_strokes,
}


@dataclass(frozen=True)
class ServiceState:
    stylist: Stylist
    limits: Limits
    store: SessionStore
    job_queue: JobQueue
    styles: dict[str, ServedStyle]


@dataclass(frozen=True)
class ClientSession:
    service: ServiceState
    id: str | None  # None for a client without the cookie.

    async def read_upload(self, file: UploadFile, role: str) -> StoredPhoto:
        name = f"{role} ({' '.join(file.filename.split())[-80:]})" if file.filename else role
        content = await file.read()
        await file.close()
        with attribute_errors(role):
            return await asyncio.to_thread(self._decode_upload, content, name, role)

    def _decode_upload(self, content: bytes, name: str, role: str) -> StoredPhoto:
        if role != "mask" and is_code_file(content):
            return StoredPhoto(name, b"", latent_source=decode_latent_source(content, name))
        check_photo(io.BytesIO(content), name, self.service.limits.photo_pixels)
        return StoredPhoto(name, content)

    def get_uploaded_photo(self, key: str) -> StoredPhoto:
        return self.service.store.get(key, self.id, StoredPhoto)

    def get_job(self, key: str) -> Job:
        return self.service.store.get(key, self.id, Job)

    async def _resolve_photo(self, value: UploadFile | str, role: str) -> StoredPhoto:
        if not isinstance(value, str):
            return await self.read_upload(value, role)
        if style := self.service.styles.get(format_style_id(value)):
            return style.photo
        try:
            return self.get_uploaded_photo(value)
        except ApiError as error:
            suggestions = format_suggestions(value[:MAX_SUGGESTED_LENGTH], self.service.styles)
            raise ApiError(error.info.code, error.detail + suggestions, role) from None

    async def parse_transfer_form(self, form: TransferForm) -> TransferRequest:
        controls: dict[str, Any] = dict(form)
        stylist = self.service.stylist.using(controls.pop("preset"), controls.pop("backend"))
        with attribute_errors("preset"):
            reject_unused_settings(stylist.backend, {"preset": form.preset})
        roles = [role for role in ("face", *REFERENCES, "mask") if not is_keyword(role, controls[role])]
        images = {role: x for role in roles if (x := controls.pop(role)) is not None}
        # Validates the controls before any upload is read.
        for name, validate in FIELD_VALIDATORS.items():
            if controls[name] is not None:
                with attribute_errors(name):
                    validate(controls[name])
        Controls(**controls, **{role: x for role, x in images.items() if role != "face"})
        photos = {role: await self._resolve_photo(x, role) for role, x in images.items()}
        mask = photos.pop("mask", None)
        return TransferRequest(stylist, photos, controls, mask.content if mask else None)


async def get_session(request: Request) -> ClientSession:
    return ClientSession(request.app.state.service, request.cookies.get(SESSION_COOKIE))
