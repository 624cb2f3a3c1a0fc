"""The checks' reports. They quote uploaded files, so they are served with scripts switched off."""

import re

from litestar import Response

from radiofix.errors import NotFoundError
from radiofix.settings import Settings
from radiofix.store.sites import site_folder
from radiofix.store.surveys.data_docs import index_page, self_contained

_MEDIA = {"html": "text/html", "csv": "text/csv"}
_PAGE = re.compile(r"[0-9a-f]{16}(/[\w-][\w.-]{0,99}){1,8}\.(html|csv)", re.ASCII)
_POLICY = "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


def data_docs_page(settings: Settings, site: str, survey: str, page: str) -> Response[bytes]:
    name = f"{survey}/{page}"
    if not (_PAGE.fullmatch(name) and (path := site_folder(settings, site) / "checks" / name).exists()):
        raise NotFoundError("There is no such report. Data Docs are kept only for a site's latest surveys.")
    suffix = name.rpartition(".")[2]
    content = index_page(path.parent) if path.name == "index.html" else path.read_bytes()
    if suffix == "html":  # those of the first format are stored as Great Expectations wrote them
        content = self_contained(content)
    return Response(content, media_type=_MEDIA[suffix], headers={"content-security-policy": _POLICY})
