"""A browser's session is its token in a cookie that scripts cannot read. The server keeps nothing of it."""

import base64
import hashlib
import secrets
import time
from collections.abc import Mapping

from cryptography.fernet import Fernet

from radiofix.db.connections import Database
from radiofix.errors import ApiError
from radiofix.store.sign_in_links import add_link, use_link

CONSOLE_HEADER = b"x-radiofix-console"  # another site's page cannot send it, since the API grants no CORS
LINK_S = 600.0

Headers = Mapping[bytes, bytes]


def cookie_authorization(method: str, headers: Headers) -> bytes:
    """The cookie's token as an Authorization header, or nothing if there is no cookie."""
    for cookie in headers.get(b"cookie", b"").split(b";"):
        name, _, token = cookie.strip().partition(b"=")
        if name == _cookie_name(headers):
            require_console(method, headers)
            return b"Bearer " + token
    return b""


def require_console(method: str, headers: Headers) -> None:
    """SameSite is not enough by itself: it counts other ports and subdomains as the same site."""
    if headers.get(b"sec-fetch-site", b"none") not in (b"same-origin", b"none"):
        raise ApiError(403, "A session holds for the console's own pages alone. Open the console, or send a token.")
    if method != "GET" and CONSOLE_HEADER not in headers:
        raise ApiError(403, "A change through a session needs the header `X-Radiofix-Console`.")


def set_cookie(token: str | None, scheme: str, headers: Headers) -> tuple[bytes, bytes]:
    """With no token, the header that signs out. The path keeps the cookie from MLflow and Prefect on the same host."""
    secure = scheme == "https" or headers.get(b"origin", b"").startswith(b"https:")  # the second is behind a proxy
    flags = "; Path=/v1; HttpOnly; SameSite=Strict" + "; Secure" * secure + "; Max-Age=0" * (token is None)
    return b"set-cookie", _cookie_name(headers) + f"={token or ''}{flags}".encode("latin-1")


def issue_link(database: Database, token: str) -> str:
    """A code that signs one browser in as `token`. The token is stored sealed with the code, which is not stored."""
    code = secrets.token_urlsafe(18)
    sealed = _seal(code).encrypt(token.encode()).decode()
    add_link(database, code, sealed, time.time() + LINK_S)
    return code


def redeem_link(database: Database, code: str) -> str:
    if (sealed := use_link(database, code)) is None:
        raise ApiError(401, "That sign-in link is used or expired. Sign in with a token, or get a new link.")
    return _seal(code).decrypt(sealed).decode()


def _seal(code: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(f"seal {code}".encode()).digest()))


def _cookie_name(headers: Headers) -> bytes:
    """Browsers share a host's cookies among its ports, so each port has its own name."""
    port = headers.get(b"host", b"").rpartition(b":")[2]
    return b"radiofix" + (b"-" + port if port.isdigit() else b"")
