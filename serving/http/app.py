"""The API as an ASGI app, ahead of BentoML's own request handling: Litestar, and a short cut for the busiest routes."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote

import msgspec
from litestar import Litestar, Response, get
from litestar.response.base import ASGIResponse

from radiofix.serving import monitoring
from radiofix.serving.http.asgi import Message, Receive, Send
from radiofix.serving.http.bodies import decode_json
from radiofix.serving.http.limits import Share
from radiofix.serving.http.openapi import openapi_document
from radiofix.serving.http.pages import PAGES
from radiofix.serving.http.problems import problem_response, route_name
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import READERS, Route
from radiofix.serving.integrations import find3
from radiofix.serving.routes import ROUTES
from radiofix.serving.routes.positions import LOADING
from radiofix.serving.state import Worker

HEALTH_PATHS = ("/readyz", "/livez", "/healthz")  # all that BentoML itself gets to answer
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff", "referrer-policy": "same-origin"}
_FAST_ROUTES = {(route.method, route.path): route for route in ROUTES if route.fast}
_SITE_PATH = re.compile(r"/v1/sites/([^/]+)/(\w+)")
_encoder = msgspec.json.Encoder()


class Api:
    def __init__(self, app: Callable[[Message, Receive, Send], Awaitable[None]], start: Callable[[], Worker]) -> None:
        self._bentoml, self._litestar = app, _litestar()
        self._worker = start()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        scope["worker"] = self._worker
        if scope["type"] == "lifespan":
            await self._bentoml(scope, receive, send)
            self._worker.close()
        elif scope["type"] == "websocket":
            await self._litestar(scope, receive, send)
        elif scope["path"] == "/readyz" and not self._worker.champions.ready:
            await ASGIResponse(body=LOADING, status_code=503, media_type="text/plain")(scope, receive, send)
        elif scope["path"] in HEALTH_PATHS:
            await self._bentoml(scope, receive, send)
        else:
            started_s, memory = time.perf_counter(), Share(self._worker.bodies)
            scope["memory"], scope["shares"] = memory, [memory]
            try:
                if not scope["query_string"] and (found := _fast_route(scope["method"], scope["raw_path"])):
                    status = await _answer_fast(*found, scope, receive, send)
                else:
                    status = await self._answer(scope, receive, send)
            finally:
                for share in scope["shares"]:
                    share.release()
            monitoring.requests(route_name(scope), status).observe(time.perf_counter() - started_s)

    async def _answer(self, scope: Message, receive: Receive, send: Send) -> int:
        statuses = []

        async def send_and_note(message: Message) -> None:
            if message["type"] == "http.response.start":
                statuses.append(message["status"])
            await send(message)

        # Routes are matched on the path as it was escaped, so that a device's name may hold a slash.
        scope["path"], scope["route_name"] = scope["raw_path"].decode("latin-1"), "other"
        await self._litestar(scope, receive, send_and_note)
        return statuses[0]


async def _answer_fast(route: Route, site: str, scope: Message, receive: Receive, send: Send) -> int:
    """The same handler and guards as through Litestar, whose layers would cost more than the model does."""
    scope["route_name"] = route.handle.__name__
    request = ApiRequest(scope, receive, send)
    try:
        await request.admit(route.roles, site)
        sent = await request.body()
        reply = await route.handle(request, decode_json(sent, route.data_type) if route.data_type else sent)
        body = _encoder.encode(reply)
    except Exception as error:
        response = problem_response(request, error).to_asgi_response(None, request)
        await response(scope, receive, send)
        return response.status_code
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
    return 200


@lru_cache(1024)
def _fast_route(method: str, raw_path: bytes) -> tuple[Route, str] | None:
    if (found := _SITE_PATH.fullmatch(raw_path.decode("latin-1"))) and (route := _FAST_ROUTES.get((method, found[2]))):
        return route, unquote(found[1])
    return None


@cache
def _litestar() -> Litestar:
    return Litestar(
        [*(route.handler() for route in (*ROUTES, *PAGES)), find3.router, openapi, metrics],
        request_class=ApiRequest,
        exception_handlers={Exception: problem_response},
        response_headers=_HEADERS,
        openapi_config=None,
        logging_config=None,
        debug=False,
    )


@get(["/openapi.json", "/docs.json"])  # the second is where BentoML's users look
async def openapi() -> dict[str, Any]:
    return await asyncio.to_thread(openapi_document)


@get("/metrics")
async def metrics(request: ApiRequest) -> Response[bytes]:
    await request.admit(READERS, None)
    request.require_all_sites()
    return Response(await asyncio.to_thread(monitoring.metrics_text), media_type=monitoring.METRICS_MEDIA)
