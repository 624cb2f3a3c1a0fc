"""The console's own files, and Leaflet's from its package. They hold no data, so they take no token."""

import gzip
import hashlib
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from radiofix.errors import ApiError
from radiofix.serving.http.asgi import Content
from radiofix.serving.http.calls import Route, ServerCall

CONSOLE_FOLDER = Path(__file__).parents[1] / "console"
_MEDIA = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self';"
    b" base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


async def page(call: ServerCall) -> Content:
    if (path := _files().get(call.path.get("page", "index.html"))) is None:
        raise ApiError(404, "The console has no such file.")
    content, packed, tag = _read(path)
    headers = [(b"content-security-policy", _POLICY), (b"etag", tag), (b"vary", b"accept-encoding")]
    media = f"{_MEDIA[path.suffix]}; charset=utf-8"
    if call.request.headers.get(b"if-none-match") == tag:
        return Content(b"", media, headers, cache="no-cache", status=304)
    if b"gzip" in call.request.headers.get(b"accept-encoding", b""):
        return Content(packed, media, [*headers, (b"content-encoding", b"gzip")], cache="no-cache")
    return Content(content, media, headers, cache="no-cache")


@cache
def _files() -> dict[str, Path]:
    leaflet = Path(str(distribution("XStatic-Leaflet").locate_file("xstatic/pkg/leaflet/data")))
    own = (path for path in CONSOLE_FOLDER.rglob("*") if path.suffix in _MEDIA)
    files = {path.relative_to(CONSOLE_FOLDER).as_posix(): path for path in own}
    return files | {name: leaflet / name for name in ("leaflet.js", "leaflet.css")}


@cache
def _read(path: Path) -> tuple[bytes, bytes, bytes]:
    content = path.read_bytes()
    return content, gzip.compress(content, 6), b'W/"%s"' % hashlib.sha256(content).hexdigest()[:16].encode()


PAGES = [Route("GET", path, (), page, bytes, media="*/*") for path in ("/", "/console/{page}")]
