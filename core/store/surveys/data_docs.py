"""Great Expectations' Data Docs, as pages that need no script and nothing from another host."""

import re
from pathlib import PurePosixPath

from radiofix.store.files import Stored, files_under

DATA_DOCS = "data-docs"
_FOREIGN = re.compile(rb"<(script|style)\b.*?</\1>|<(link|img)\b[^>]*>", re.DOTALL)
_PAGE_FRAME = re.compile(rb"\A.*?</head>|</?(body|html)\b[^>]*>", re.DOTALL)
_STYLES = """<style>
body { max-width: 1000px; margin: 0 auto; padding: 24px 16px; font: 15px/1.45 system-ui, sans-serif; color: #1b2432; }
a { color: #2458d3; }
li { margin: 8px 0; }
h5 { margin: 24px 0 4px; font-size: 1.1rem; }
h6 { margin: 12px 0 0; font-size: 0.93rem; }
table { width: 100%; margin: 8px 0; border-collapse: collapse; }
th, td { padding: 6px 16px 6px 0; border-bottom: 1px solid #dfe4ec; text-align: left; vertical-align: top; }
th { color: #5b677a; font-size: 0.82rem; }
th:first-child { width: 50px; }
th:last-child { width: 25%; }
.badge { padding: 1px 6px; border-radius: 5px; background: #edf0f5; }
.fas { font-style: normal; font-weight: 700; }
.fa-check-circle::before { content: "✓"; color: #0a7552; }
.fa-times::before { content: "✕"; color: #bf2438; }
nav, footer, .modal, .btn, .col-lg-2, .collapse, [data-toggle="collapse"] { display: none !important; }
</style></head>""".encode()


def self_contained(page: bytes) -> bytes:
    return _FOREIGN.sub(b"", page).replace(b"</head>", _STYLES, 1)


def index_page(folder: Stored) -> bytes:
    """Great Expectations' own is filled in by a script. This holds the results, as MLflow's viewer follows no link."""
    sections = b""
    for name in reversed(files_under(folder / "validations")):
        body = _PAGE_FRAME.sub(b"", (folder / "validations" / name).read_bytes())
        sections += f"<h2>The checks of the {PurePosixPath(name).parts[0]}</h2>".encode() + body
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Data Docs</title>'
    return self_contained(f"<!doctype html><head>{head}</head><h1>Data Docs</h1>".encode() + sections)
