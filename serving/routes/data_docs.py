"""The checks' reports. They quote uploaded files, so they are served with scripts switched off."""

import re
from pathlib import PurePosixPath

from litestar import Response

from radiofix.errors import NotFoundError
from radiofix.settings import Settings
from radiofix.store.files import Stored, files_under
from radiofix.store.sites import site_folder

_MEDIA = {"html": "text/html", "csv": "text/csv"}
_PAGE = re.compile(r"[0-9a-f]{16}(/[\w-][\w.-]{0,99}){1,8}\.(html|csv)", re.ASCII)
_POLICY = "sandbox allow-same-origin; default-src 'none'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
# Their own scripts and styles come from other hosts. It is the policy that shuts those out; this only tidies up.
_FOREIGN = re.compile(rb"<(script|style)\b.*?</\1>|<(link|img)\b[^>]*>", re.DOTALL)
_STYLES = b'<link rel="stylesheet" href="/console/data-docs.css"></head>'


def data_docs_page(settings: Settings, site: str, survey: str, page: str) -> Response[bytes]:
    name = f"{survey}/{page}"
    if not (_PAGE.fullmatch(name) and (path := site_folder(settings, site) / "checks" / name).exists()):
        raise NotFoundError("There is no such report. The site's `survey` lists the ids of its surveys.")
    suffix, content = name.rpartition(".")[2], _index(path.parent) if path.name == "index.html" else path.read_bytes()
    if suffix == "html":
        content = _FOREIGN.sub(b"", content).replace(b"</head>", _STYLES, 1)
    return Response(content, media_type=_MEDIA[suffix], headers={"content-security-policy": _POLICY})


def _index(folder: Stored) -> bytes:
    """Great Expectations' own is filled in by a script."""
    results = (PurePosixPath(name) for name in reversed(files_under(folder / "validations")))
    links = "".join(f'<li><a href="validations/{page}">The checks of the {page.parts[0]}</a>' for page in results)
    head = '<meta name="viewport" content="width=device-width"><title>Data Docs</title>'
    return f"<!doctype html><head>{head}</head><h1>Data Docs</h1><ul>{links}</ul>".encode()
