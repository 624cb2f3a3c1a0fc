"""The console's own files, and Leaflet's from its package. They hold no data, so they take no token."""

import gzip
import hashlib
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from litestar import Response
from litestar.params import FromPath

from radiofix.errors import ApiError
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import Route

CONSOLE_FOLDER = Path(__file__).parents[1] / "console"
_MEDIA = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


async def index(request: ApiRequest) -> Response[bytes]:
    return await page(request, "/index.html")


async def page(request: ApiRequest, page: FromPath[str]) -> Response[bytes]:
    if (path := _files().get(page.removeprefix("/"))) is None:
        raise ApiError(404, "The console has no such file.")
    content, packed, tag = _read(path)
    headers = {"content-security-policy": _POLICY, "etag": tag, "vary": "accept-encoding", "cache-control": "no-cache"}
    if request.headers.get("if-none-match") == tag:
        return Response(b"", status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers["content-encoding"] = packed, "gzip"
    return Response(content, media_type=_MEDIA[path.suffix], headers=headers)


@cache
def _files() -> dict[str, Path]:
    leaflet = Path(str(distribution("XStatic-Leaflet").locate_file("xstatic/pkg/leaflet/data")))
    own = (path for path in CONSOLE_FOLDER.rglob("*") if path.suffix in _MEDIA)
    files = {path.relative_to(CONSOLE_FOLDER).as_posix(): path for path in own}
    return files | {name: leaflet / name for name in ("leaflet.js", "leaflet.css")}


@cache
def _read(path: Path) -> tuple[bytes, bytes, str]:
    content = path.read_bytes()
    return content, gzip.compress(content, 6), f'W/"{hashlib.sha256(content).hexdigest()[:16]}"'


PAGES = [Route("GET", "/", (), index), Route("GET", "/console/{page}", (), page)]
