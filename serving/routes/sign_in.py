"""Signing a browser in and out, and what the console needs to know of the server."""

import asyncio
import socket
import time
from typing import Annotated

import segno
from msgspec import Meta, Struct

from radiofix import __version__
from radiofix.errors import ApiError
from radiofix.models.catalogue import METHODS
from radiofix.runtime.frameworks import running_prefect
from radiofix.serving import monitoring
from radiofix.serving.http.asgi import JSON, Content
from radiofix.serving.http.calls import READERS, Route, ServerCall
from radiofix.serving.http.sessions import LINK_S, issue_link, redeem_link, require_console, set_cookie
from radiofix.serving.integrations.prefect import tool_addresses
from radiofix.store.tokens import Grant

Secret = Annotated[str, Meta(pattern=r"^[!#-+\--:<-\[\]-~]{1,500}$")]  # what a cookie can hold


class SignIn(Struct, forbid_unknown_fields=True):
    token: Secret | None = None
    code: Secret | None = None  # of a sign-in link


class Session(Struct):
    grant: Grant
    time: float  # the server's clock
    version: str
    methods: list[str]
    tools: dict[str, str]  # the addresses of mlflow and prefect, as far as they are known
    runs_jobs: bool  # not under `radiofix serve` or in a Bento, unless they have a Prefect server


class SignedOut(Struct):
    pass


class LinkRequest(Struct, forbid_unknown_fields=True):
    url: Annotated[str, Meta(pattern=r"^https?://[!-~]{1,300}$")]  # the console's address, as the other browser has it


class Link(Struct):
    url: str
    qr: str  # the same as a QR code, in a data URL
    expires: float


async def sign_in(call: ServerCall) -> Content:
    """Trade a reader's or an admin's token, or a link's code, for a session cookie."""
    request = call.request
    require_console("POST", request.headers)
    token = (call.input.token or "").strip() or await call.worker.write(redeem_link, call.input.code or "")
    grant = call.worker.access.allow(f"Bearer {token}".encode(), READERS)
    return Content.json(await _session(call, grant), set_cookie(token, request.scope["scheme"], request.headers))


async def session(call: ServerCall) -> Session:
    """Who is calling, and what this server can do."""
    return await _session(call, call.grant)


async def sign_out(call: ServerCall) -> Content:
    """Have the browser forget its session. The token itself lasts until it is revoked."""
    require_console("DELETE", call.request.headers)
    return Content.json(SignedOut(), set_cookie(None, call.request.scope["scheme"], call.request.headers))


async def link(call: ServerCall) -> Link:
    """A link that signs one other browser in with the caller's token: once, and within ten minutes."""
    token = call.request.authorization.decode("latin-1").partition(" ")[2].strip()
    base, _, page = call.input.url.partition("#")
    # A fragment is never sent to a server, so the code reaches no log.
    url = f"{base}#{page}?code={await call.worker.write(issue_link, token)}"
    return Link(url, segno.make(url, micro=False).svg_data_uri(scale=5, light="white"), time.time() + LINK_S)


async def traffic(call: ServerCall) -> monitoring.Traffic:
    """This server's requests since it started, by route and by how long they took."""
    if call.grant.site is not None:
        raise ApiError(403, "Requests are counted over all sites, so this takes a token that is not held to one.")
    _, port = call.request.scope["server"]  # replicas may share a machine
    return await asyncio.to_thread(monitoring.traffic, f"{socket.gethostname()}:{port}")


async def _session(call: ServerCall, grant: Grant) -> Session:
    tools = await asyncio.to_thread(tool_addresses, call.worker.settings)
    prefect = await asyncio.to_thread(running_prefect, call.worker.settings)
    return Session(grant, time.time(), __version__, list(METHODS), tools, prefect is not None)


SESSION_ROUTES = [
    Route("POST", "/v1/session", (), sign_in, Session, SignIn, media=JSON),
    Route("GET", "/v1/session", READERS, session, Session),
    Route("DELETE", "/v1/session", (), sign_out, SignedOut, media=JSON),
    Route("POST", "/v1/links", READERS, link, Link, LinkRequest),
    Route("GET", "/v1/traffic", READERS, traffic, monitoring.Traffic),
]
