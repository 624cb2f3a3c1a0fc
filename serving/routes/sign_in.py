"""Signing a browser in and out, and what the console needs to know of the server."""

import asyncio
import socket
import time
from typing import Annotated

import segno
from litestar import Response
from litestar.params import JSONBody
from msgspec import Meta, Struct

from radiofix import __version__
from radiofix.models.catalogue import METHODS
from radiofix.runtime.frameworks import running_prefect
from radiofix.serving import monitoring
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import READERS, Route
from radiofix.serving.http.sessions import (
    LINK_S,
    cookie_secret,
    issue_link,
    redeem_link,
    require_console,
    set_cookie,
    start_session,
)
from radiofix.serving.integrations.prefect import tool_addresses
from radiofix.store.access.sessions import remove_session
from radiofix.store.access.tokens import Grant

Secret = Annotated[str, Meta(pattern=r"^[!-~]{1,500}$")]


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


class SignInLink(Struct):
    url: str
    qr: str  # the same as a QR code, in a data URL
    expires: float


async def sign_in(request: ApiRequest, data: JSONBody[SignIn]) -> Response[Session]:
    """Trade a reader's or an admin's token, or a link's code, for a session cookie."""
    require_console("POST", request.raw_headers)
    token = (data.token or "").strip() or await request.worker.write(redeem_link, data.code or "")
    grant = await request.worker.access.grant(f"Bearer {token}".encode(), READERS, None)
    request.worker.rates.admit(grant.id)
    await _end_session(request)
    secret = await request.worker.write(start_session, token)
    return Response(
        await _session(request, grant), headers=set_cookie(secret, request.scope["scheme"], request.raw_headers)
    )


async def session(request: ApiRequest) -> Session:
    """Who is calling, and what this server can do."""
    return await _session(request, request.grant)


async def sign_out(request: ApiRequest) -> Response[SignedOut]:
    """End the browser's session, and its streams. The token itself lasts until it is revoked."""
    require_console("DELETE", request.raw_headers)
    await _end_session(request)
    return Response(SignedOut(), headers=set_cookie(None, request.scope["scheme"], request.raw_headers))


async def link(request: ApiRequest, data: JSONBody[LinkRequest]) -> SignInLink:
    """A link that signs one other browser in with the caller's token: once, and within ten minutes."""
    token = await request.worker.access.token(request.authorization)
    base, _, page = data.url.partition("#")
    # A fragment is never sent to a server, so the code reaches no log.
    url = f"{base}#{page}?code={await request.worker.write(issue_link, token)}"
    return SignInLink(url, segno.make(url, micro=False).svg_data_uri(scale=5, light="white"), time.time() + LINK_S)


async def traffic(request: ApiRequest) -> monitoring.Traffic:
    """This server's requests since it started, by route and by how long they took."""
    request.require_all_sites()
    _, port = request.scope["server"] or ("", 0)  # replicas may share a machine
    return await asyncio.to_thread(monitoring.traffic, f"{socket.gethostname()}:{port}")


async def _end_session(request: ApiRequest) -> None:
    if secret := cookie_secret(request.raw_headers):
        await request.worker.write(remove_session, secret)
        request.worker.access.forget()


async def _session(request: ApiRequest, grant: Grant) -> Session:
    tools = await asyncio.to_thread(tool_addresses, request.worker.settings)
    prefect = await asyncio.to_thread(running_prefect, request.worker.settings)
    return Session(grant, time.time(), __version__, list(METHODS), tools, prefect is not None)


ROUTES = [
    Route("POST", "/v1/session", (), sign_in),
    Route("GET", "/v1/session", READERS, session),
    Route("DELETE", "/v1/session", (), sign_out),
    Route("POST", "/v1/links", READERS, link),
    Route("GET", "/v1/traffic", READERS, traffic),
]
