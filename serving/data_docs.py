"""The checks' reports. They quote uploaded files, so they are served with scripts switched off."""

import re

from radiofix.errors import NotFoundError
from radiofix.serving.http import Content
from radiofix.settings import Settings
from radiofix.sites import site_folder

_MEDIA = {"html": "text/html; charset=utf-8", "csv": "text/csv; charset=utf-8"}
_PAGE = re.compile(r"[0-9a-f]{16}(/[\w-][\w.-]{0,99}){1,8}\.(html|csv)", re.ASCII)
_POLICY = b"sandbox allow-same-origin; default-src 'none'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
# Their own styles come from other hosts, which the policy shuts out.
_STYLES = b'<link rel="stylesheet" href="/console/data-docs.css"></head>'


def data_docs_page(settings: Settings, site: str, survey: str, page: str) -> Content:
    name = f"{survey}/{page}"
    if not (_PAGE.fullmatch(name) and (path := site_folder(settings, site) / "checks" / name).exists()):
        raise NotFoundError("There is no such report. The site's `survey` lists the ids of its surveys.")
    suffix, content = name.rpartition(".")[2], path.read_bytes()
    if suffix == "html":
        content = content.replace(b"</head>", _STYLES, 1)
    return Content(content, _MEDIA[suffix], [(b"content-security-policy", _POLICY)])
