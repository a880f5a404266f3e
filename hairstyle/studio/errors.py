"""Error responses: a message, a machine-readable code, and the field that the error is about."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from hairstyle.core import errors

STATUS_BY_CODE = {
    "malformed_request": 400,
    "invalid_token": 401,
    "forbidden_host": 403,
    "forbidden_origin": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "upload_timeout": 408,
    "not_available": 409,
    "request_too_large": 413,
    "photo_too_large": 413,
    "missing_field": 422,
    "invalid_value": 422,
    "invalid_photo": 422,
    "invalid_embedding": 422,
    "no_face": 422,
    "no_hair": 422,
    "queue_full": 429,
    "internal_error": 500,
    "model_unavailable": 503,
    "out_of_memory": 503,
}
# A subclass precedes its base. A message replaces the error's own, which could hold the server's paths.
_CONVERSIONS: tuple[tuple[type[Exception], str, str | None], ...] = (
    (errors.TooLargeError, "photo_too_large", None),
    (errors.PhotoError, "invalid_photo", None),
    (errors.EmbeddingError, "invalid_embedding", None),
    (errors.NoFaceError, "no_face", None),
    (errors.NoHairError, "no_hair", None),
    (errors.WeightsError, "model_unavailable", "the server could not load a model"),
    (errors.OutOfMemoryError, "out_of_memory", "the server is out of memory"),
    (errors.HairstyleError, "invalid_value", None),
    (Exception, "internal_error", "internal error"),
)


class ErrorInfo(BaseModel):
    detail: str = Field(description="One line for a person to read.")
    code: str = Field(json_schema_extra={"enum": list(STATUS_BY_CODE)})
    field: str | None = Field(description="The request's field that the error is about, if there is one.")


class ApiError(HTTPException):
    def __init__(
        self, code: str, detail: str, field: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(STATUS_BY_CODE[code], detail, headers)
        self.info = ErrorInfo(detail=detail, code=code, field=field)

    def to_response(self) -> JSONResponse:
        return JSONResponse(self.info.model_dump(), self.status_code, self.headers)


def _convert_validation_error(error: RequestValidationError) -> ApiError:
    # A union reports each of its members, so only a field's first cause is kept.
    causes: dict[str, Mapping[str, str]] = {}
    for cause in error.errors():
        causes.setdefault(str(cause["loc"][min(1, len(cause["loc"]) - 1)])[:60], cause)
    field = next(iter(causes))
    detail = "; ".join(f"{name}: {cause['msg']}" for name, cause in causes.items())
    return ApiError("missing_field" if causes[field]["type"] == "missing" else "invalid_value", detail, field)


def convert_error(error: Exception, field: str | None = None) -> ApiError:
    """`field` applies unless `error` already names one."""
    if isinstance(error, ApiError):
        return ApiError(error.info.code, error.detail, error.info.field or field, error.headers)
    if isinstance(error, RequestValidationError):
        return _convert_validation_error(error)
    if isinstance(error, HTTPException):  # From the router or the form parser.
        codes = (code for code, status in STATUS_BY_CODE.items() if status == error.status_code)
        return ApiError(next(codes, "malformed_request"), error.detail, field, error.headers)
    code, message = next(row[1:] for row in _CONVERSIONS if isinstance(error, row[0]))
    return ApiError(code, message) if message else ApiError(code, str(error), field)


@contextmanager
def attribute_errors(field: str) -> Iterator[None]:
    """Raise an input error from the block as an ApiError about `field`."""
    try:
        yield
    except (errors.HairstyleError, ApiError) as error:
        raise convert_error(error, field) from error


def create_error_response(request: Request, error: Exception) -> JSONResponse:
    response = convert_error(error).to_response()
    if "allow" in response.headers:  # The router lists only the methods of the path's first route.
        for path, operations in request.app.openapi()["paths"].items():
            if compile_path(path)[0].match(request.url.path):
                methods = {*response.headers["allow"].split(", "), *map(str.upper, operations)}
                response.headers["allow"] = ", ".join(sorted(methods))
    return response


def describe_errors(*statuses: int) -> dict[int | str, dict[str, object]]:
    """The OpenAPI responses for `statuses`. Each description lists that status's codes."""
    return {
        status: {
            "model": ErrorInfo,
            "description": ", ".join(code for code, x in STATUS_BY_CODE.items() if x == status),
        }
        for status in statuses
    }
