"""The ASGI application: middleware, routes, static files and lifespan."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartParser
from starlette.middleware.cors import CORSMiddleware

from hairstyle.core.catalogue import STYLE_DIRECTORY, load_built_in_styles
from hairstyle.core.errors import HairstyleError
from hairstyle.core.presets import select_backend_settings
from hairstyle.studio.editing import render_edit_preview
from hairstyle.studio.errors import create_error_response
from hairstyle.studio.jobs import JobQueue
from hairstyle.studio.limits import Limits
from hairstyle.studio.middleware import RequestGuardMiddleware
from hairstyle.studio.origins import normalise_origin
from hairstyle.studio.routes import NOTICES_HEADER, router
from hairstyle.studio.session import SESSION_COOKIE, ServiceState
from hairstyle.studio.static_files import TypedStaticFiles
from hairstyle.studio.store import SessionStore
from hairstyle.studio.styles import load_styles
from hairstyle.stylist import Stylist

STATIC_DIRECTORY = Path(str(resources.files(__package__) / "static"))
EVICTION_INTERVAL_SECONDS = 10


def _warm_up_models(service: ServiceState) -> None:
    """Load the models and run one transfer, so that the first request is no slower than later ones."""
    settings: dict[str, Any] = select_backend_settings(service.stylist.backend, {"preset": "fast"})
    stylist = service.stylist.using(**settings)
    face, hair = (stylist.prepare(style.path, 0) for style in list(load_built_in_styles().values())[:2])
    render_edit_preview(stylist, face, hair=hair)
    stylist.transfer(face, hair)


def create_app(
    stylist: Stylist,
    token: str | None = None,
    limits: Limits | None = None,
    warm_up: bool = True,
    style_directory: Path | None = None,
    allowed_origins: Sequence[str] = (),
) -> FastAPI:
    """Without a `token`, the application accepts only requests whose Host is a loopback address."""
    limits, origins = limits or Limits(), tuple(map(normalise_origin, allowed_origins))
    service = ServiceState(
        stylist.using(cache=False),
        limits,
        SessionStore(limits),
        JobQueue(),
        load_styles(style_directory, limits.photo_pixels),
    )
    # Starlette would move a larger upload to a file on disk.
    MultiPartParser.spool_max_size = max(MultiPartParser.spool_max_size, limits.upload_bytes)
    if warm_up:
        service.job_queue.executor.submit(_warm_up_models, service).result()

    async def evict_periodically() -> None:
        while True:
            await asyncio.sleep(EVICTION_INTERVAL_SECONDS)
            service.store.evict()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        eviction_task = asyncio.create_task(evict_periodically())
        yield
        eviction_task.cancel()
        service.job_queue.close()

    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(
        title="hairstyle", version=version("hairstyle"), docs_url=None, redoc_url=None, lifespan=lifespan
    )
    app.state.service = service
    app.add_middleware(RequestGuardMiddleware, token, limits, service.job_queue, origins)
    if origins:  # Outermost, since a preflight request has no token. Cookies are not allowed.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=("GET", "POST", "DELETE"),
            allow_headers=("Authorization",),
            expose_headers=(NOTICES_HEADER, "Retry-After"),
        )
    for error_type in (HairstyleError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(error_type, create_error_response)
    # This only documents the token; the middleware checks it.
    security = [Depends(HTTPBearer(scheme_name="token", auto_error=False))] if token else []
    app.include_router(router, prefix="/api", dependencies=security)
    app.mount("/static", TypedStaticFiles(directory=STATIC_DIRECTORY))
    app.mount("/styles", TypedStaticFiles(directory=STYLE_DIRECTORY))

    @app.get("/", include_in_schema=False)
    async def get_page(request: Request) -> FileResponse:
        response = FileResponse(STATIC_DIRECTORY / "index.html", media_type="text/html")
        if SESSION_COOKIE not in request.cookies:
            response.set_cookie(SESSION_COOKIE, secrets.token_urlsafe(24), httponly=True, samesite="lax")
        return response

    return app
