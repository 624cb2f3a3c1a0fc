"""A browser's session is a secret in a cookie that scripts cannot read. It stands for the token that signed in."""

import base64
import hashlib
import secrets
import time
from collections.abc import Mapping

from cryptography.fernet import Fernet

from radiofix.db.connections import Database
from radiofix.errors import ApiError
from radiofix.store.access.sessions import add_session, find_session
from radiofix.store.access.sign_in_links import add_link, use_link

CONSOLE_HEADER = b"x-radiofix-console"  # another site's page cannot send it, since the API grants no CORS
LINK_S = 600.0
SESSION_S = 365 * 86400.0  # a screen on a wall stays signed in; other browsers drop the cookie when they close

Headers = Mapping[bytes, bytes]


def cookie_secret(headers: Headers) -> str | None:
    for cookie in headers.get(b"cookie", b"").split(b";"):
        name, _, secret = cookie.strip().partition(b"=")
        if name == _cookie_name(headers):
            return secret.decode("latin-1")
    return None


def cookie_authorization(method: str, headers: Headers) -> bytes:
    """The session as an Authorization header, or nothing if there is no cookie."""
    if (secret := cookie_secret(headers)) is None:
        return b""
    require_console(method, headers)
    return f"Session {secret}".encode("latin-1")


def require_console(method: str, headers: Headers) -> None:
    """SameSite is not enough by itself: it counts other ports and subdomains as the same site."""
    if headers.get(b"sec-fetch-site", b"none") not in (b"same-origin", b"none"):
        raise ApiError(403, "A session holds for the console's own pages alone. Open the console, or send a token.")
    if method != "GET" and CONSOLE_HEADER not in headers:
        raise ApiError(403, "A change through a session needs the header `X-Radiofix-Console`.")


def set_cookie(secret: str | None, scheme: str, headers: Headers) -> dict[str, str]:
    """With no secret, the header that signs out. The path keeps the cookie from MLflow and Prefect on the same host."""
    secure = scheme == "https" or headers.get(b"origin", b"").startswith(b"https:")  # the second is behind a proxy
    parts = [f"{_cookie_name(headers).decode()}={secret or ''}", "Path=/v1", "HttpOnly", "SameSite=Strict"]
    if secure:
        parts.append("Secure")
    if secret is None:
        parts.append("Max-Age=0")
    return {"set-cookie": "; ".join(parts)}


def start_session(database: Database, token: str) -> str:
    """Gives the cookie's secret."""
    secret = secrets.token_urlsafe(24)
    add_session(database, secret, _seal(secret).encrypt(token.encode()).decode(), time.time() + SESSION_S)
    return secret


def session_token(database: Database, secret: str) -> str:
    if (sealed := find_session(database, secret)) is None:
        raise ApiError(401, "This session has ended. Sign in again.")
    return _seal(secret).decrypt(sealed).decode()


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
