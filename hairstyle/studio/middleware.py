"""Middleware for authentication and upload limits. It rejects a request before its body is read."""

import asyncio
import ipaddress
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, unquote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hairstyle.studio.errors import ApiError
from hairstyle.studio.jobs import JobQueue
from hairstyle.studio.limits import Limits

TOKEN_COOKIE = "hairstyle-token"
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # Photos stay out of the browser's disk cache too.
}


def _is_loopback(host: str) -> bool:
    name = re.sub(r":\d+$", "", host).strip("[]").lower()
    with suppress(ValueError):
        return ipaddress.ip_address(name).is_loopback
    return name == "localhost"


def _create_rejection(code: str, detail: str, headers: dict[str, str] | None = None) -> Response:
    return ApiError(code, detail, headers=headers).to_response()


@dataclass
class RequestGuardMiddleware:
    app: ASGIApp
    token: str | None
    limits: Limits
    job_queue: JobQueue
    allowed_origins: tuple[str, ...]

    def _format_size_error(self) -> str:
        return f"the upload is larger than the limit of {self.limits.upload_bytes >> 20} MB"

    def _matches_token(self, candidate: str) -> bool:
        return self.token is not None and secrets.compare_digest(candidate.encode(), self.token.encode())

    def _intercept_request(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # Without a token, a site could read the responses by DNS rebinding.
        if not (self.token or _is_loopback(host)):
            return _create_rejection("forbidden_host", "the Host header is not a loopback address")
        if origin not in (None, f"http://{host}", f"https://{host}", *self.allowed_origins):
            return _create_rejection("forbidden_origin", "requests from another Origin are rejected")
        if self.token:
            if request.scope["path"] == "/" and self._matches_token(request.query_params.get("token", "")):
                redirect = RedirectResponse("/", 303)
                redirect.set_cookie(TOKEN_COOKIE, quote(self.token, ""), httponly=True, samesite="lax")
                return redirect
            bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
            if not (
                self._matches_token(bearer)
                or self._matches_token(unquote(request.cookies.get(TOKEN_COOKIE, "")))
            ):
                return _create_rejection(
                    "invalid_token", "the token is missing or invalid", {"WWW-Authenticate": "Bearer"}
                )
        if int(request.headers.get("content-length", 0)) > self.limits.upload_bytes:
            return _create_rejection("request_too_large", self._format_size_error())
        if request.method == "POST" and self.job_queue.reserved_slot_count >= self.limits.queue_size:
            return _create_rejection(
                "queue_full",
                f"the queue is full ({self.limits.queue_size} requests); retry later",
                {"Retry-After": "5"},
            )
        return None

    def _limit_body(self, receive: Receive) -> Receive:
        """Enforce the size limit and the timeout on the body, which may have no Content-Length."""
        received_bytes, is_complete = 0, False
        deadline = asyncio.get_running_loop().time() + self.limits.upload_timeout_seconds

        async def receive_within_limits() -> Message:
            nonlocal received_bytes, is_complete
            try:
                async with asyncio.timeout_at(None if is_complete else deadline):
                    message = await receive()
            except TimeoutError:
                raise ApiError("upload_timeout", "the upload timed out") from None
            received_bytes, is_complete = (
                received_bytes + len(message.get("body", b"")),
                not message.get("more_body"),
            )
            if received_bytes > self.limits.upload_bytes:
                raise ApiError("request_too_large", self._format_size_error())
            return message

        return receive_within_limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        if response := self._intercept_request(Request(scope)):
            return await response(scope, receive, send_with_headers)
        with self.job_queue.reserve_slot(scope["method"] == "POST"):
            await self.app(scope, self._limit_body(receive), send_with_headers)
