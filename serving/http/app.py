"""The ASGI middleware that answers the API's routes, ahead of BentoML's own request handling."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote

from radiofix.db.connections import FAILURES
from radiofix.errors import ApiError, InputError, NotFoundError, RefusedError, UnreachableError
from radiofix.serving import monitoring
from radiofix.serving.http.asgi import (
    Message,
    Receive,
    Request,
    Send,
    send_body,
    send_content,
    send_json,
    send_problem,
    send_stream,
)
from radiofix.serving.http.calls import NOBODY, READERS, Call, Route, ServerCall
from radiofix.serving.http.openapi import openapi_document
from radiofix.serving.http.pages import PAGES
from radiofix.serving.integrations import find3
from radiofix.serving.monitoring import log
from radiofix.serving.routes.positions import ROUTES
from radiofix.serving.state import Worker

HEALTH_PATHS = ("/readyz", "/livez", "/healthz")  # all that BentoML itself gets to answer
OPENAPI_PATHS = ("/openapi.json", "/docs.json")  # the second is where BentoML's users look
OPEN_BODY_BYTES = 4096  # all that is read for a route with no site, of which some take no token
_STATUSES: dict[type, int] = {InputError: 422, NotFoundError: 404, RefusedError: 409}
_PATTERNS = [  # a `page` alone may lie in folders
    (re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", route.full_path.replace("{page}", "(?P<page>.+)"))), route)
    for route in (*ROUTES, *PAGES)
]


class Api:
    def __init__(self, app: Callable[[Message, Receive, Send], Awaitable[None]], start: Callable[[], Worker]) -> None:
        self._bentoml = app
        self._worker = start()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._bentoml(scope, receive, send)
            self._worker.close()
        elif scope["type"] != "http":
            if scope["path"].startswith(find3.PREFIX):
                await find3.Exchange(self._worker, Request(scope, receive, {}, self._worker.bodies)).socket(send)
            else:
                await send({"type": "websocket.close"})
        elif scope["path"] in HEALTH_PATHS:
            await self._bentoml(scope, receive, send)
        elif scope["path"] in OPENAPI_PATHS:
            await send_json(send, openapi_document())
        else:
            await self._measured(Request(scope, receive, dict(scope["headers"]), self._worker.bodies), send)

    async def _measured(self, request: Request, send: Send) -> None:
        started_s, name, status = time.perf_counter(), "other", 200
        try:
            if request.scope["path"] == "/metrics":
                self._worker.access.grant(request.authorization, READERS, None)
                return await send_body(send, monitoring.metrics_text(), monitoring.METRICS_MEDIA)
            if found := _match(request.scope["method"], request.scope["raw_path"]):
                name = found[0].handle.__name__
                await self._answer(*found, request, send)
            else:
                name = "find3"
                status = await find3.Exchange(self._worker, request).answer(send)
        except Exception as error:
            problem = _as_problem(error, name)
            status = problem.status
            await send_problem(send, problem)
        finally:
            request.release()
        monitoring.requests(name, status).observe(time.perf_counter() - started_s)

    async def _answer(self, route: Route, path: dict[str, str], request: Request, send: Send) -> None:
        worker = self._worker
        if "site" not in path:
            return await self._answer_for_server(route, path, request, send)
        grant = worker.access.grant(request.authorization, route.roles, path["site"])
        worker.rates.admit(grant.id)
        call = Call(worker, grant, worker.access.site(path["site"]), path, None)
        if route.input:
            call.input = await request.read(route.input)
        answer: Any = route.handle(call)
        if route.stream is None:
            return await (send_content if route.media else send_json)(send, await answer)
        check_token = partial(worker.access.grant, request.authorization, route.roles, path["site"])
        with worker.streams.held():
            await send_stream(send, _while_wanted(answer, request, check_token), route.stream)

    async def _answer_for_server(self, route: Route, path: dict[str, str], request: Request, send: Send) -> None:
        grant = NOBODY
        if route.roles:
            grant = self._worker.access.allow(request.authorization, route.roles)
            self._worker.rates.admit(grant.id)
        body = await request.read(route.input, OPEN_BODY_BYTES) if route.input else None
        answer: Any = route.handle(ServerCall(self._worker, grant, request, path, body))
        await (send_content if route.media else send_json)(send, await answer)


@lru_cache(256)
def _match(method: str, raw_path: bytes) -> tuple[Route, dict[str, str]] | None:
    """On the path as it was escaped, so that a device's name may hold a slash. None is FIND3's protocol."""
    if raw_path.startswith(find3.PREFIX.encode()):
        return None
    allowed = []
    for pattern, route in _PATTERNS:
        if found := pattern.fullmatch(raw_path.decode("latin-1")):
            if route.method == method:
                return route, {name: unquote(value) for name, value in found.groupdict().items()}
            allowed.append(route.method)
    if allowed:
        raise ApiError(405, f"This path takes {' or '.join(allowed)}.")
    raise ApiError(404, "There is no such path. /openapi.json lists them.")


def _as_problem(error: Exception, route: str) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if status := next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None):
        return ApiError(status, str(error))
    if isinstance(error, UnreachableError):
        return ApiError(503, f"{error} Send the request again.")
    if isinstance(error, FAILURES):
        log.error("The database failed: %s", error, extra={"fields": {"route": route}})
        return ApiError(503, f"The database failed: {error}. Send the request again.")
    log.error("A request failed", exc_info=error, extra={"fields": {"route": route}})
    return ApiError(500, "The server failed. Its log has the cause.")


async def _while_wanted(
    batches: AsyncIterator[list[Any]], request: Request, check_token: Callable[[], object]
) -> AsyncIterator[list[Any]]:
    """End a stream when its reader leaves or its token is revoked."""

    async def left() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    leaving = asyncio.create_task(left())
    try:
        async for batch in batches:
            check_token()
            if leaving.done():
                return
            yield batch
    except ApiError:
        return
    finally:
        leaving.cancel()
