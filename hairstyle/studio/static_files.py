"""Static files, with media types that do not depend on the system's MIME table."""

import mimetypes
from typing import Any

from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from hairstyle.core.files import PathLike

# A new instance holds only Python's built-in table. The Windows registry can map .js to text/plain,
# which browsers reject for a module script.
_BUILT_IN_TYPES = mimetypes.MimeTypes()


class TypedStaticFiles(StaticFiles):
    def file_response(self, full_path: PathLike, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(full_path, *args, **kwargs)
        media_type = _BUILT_IN_TYPES.guess_file_type(full_path)[0] or "application/octet-stream"
        charset = "; charset=utf-8" if media_type.startswith("text/") else ""
        response.headers["content-type"] = media_type + charset
        return response
