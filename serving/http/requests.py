"""What every handler is given: the request, with the worker, the caller's grant and the site."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar

from litestar import Request

from radiofix.errors import ApiError
from radiofix.serving.http.asgi import Message, Receive, Send
from radiofix.serving.http.bodies import MAX_BODY_BYTES, decode_json, read_body
from radiofix.serving.http.sessions import cookie_authorization
from radiofix.serving.state import Worker
from radiofix.settings import Settings
from radiofix.store.access.tokens import Grant, Role
from radiofix.store.sites import Site

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ApiRequest(Request[None, None, Any]):
    grant: Grant  # once it is admitted
    site: Site  # likewise, if it is to a site. The settings may be a second old.
    max_body_bytes = MAX_BODY_BYTES

    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        super().__init__(scope, receive, send)
        self.worker: Worker = scope["worker"]
        self.raw_headers: dict[bytes, bytes] = dict(scope["headers"])
        self.received_s = time.time()  # before the body has come, or a slow upload would pass for a slow clock
        self._memory = scope["memory"]
        self._content: bytes | None = None

    @property
    def authorization(self) -> bytes:
        return self.raw_headers.get(b"authorization") or cookie_authorization(self.method, self.raw_headers)

    async def admit(self, roles: Collection[Role], site: str | None) -> None:
        """Refuses a caller without one of the roles, for another site, or over its rate."""
        self.grant = await self.worker.access.grant(self.authorization, roles, site)
        self.worker.rates.admit(self.grant.id)
        if site is not None:
            self.site = await self.worker.access.site(site)

    def speak_for(self, names: Iterable[str]) -> None:
        """An enrolled collector's token sends under the collector's own name alone."""
        if self.grant.collector and (others := set(names) - {self.grant.collector}):
            raise ApiError(403, f"This token is for the collector {self.grant.collector!r}, not {min(others)!r}.")

    def require_all_sites(self) -> None:
        if self.grant.site is not None:
            raise ApiError(403, f"This token is for the site {self.grant.site!r} alone, and this concerns all sites.")

    def on_site(
        self,
        function: Callable[Concatenate[Settings, str, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Awaitable[Result]:
        """Work on the site's files, off the event loop."""
        return asyncio.to_thread(function, self.worker.settings, self.site.name, *args, **kwargs)

    async def body(self) -> bytes:
        if self._content is None:
            self._content = await read_body(self.receive, self.raw_headers, self._memory, self.max_body_bytes)
        return self._content

    async def decode(self, kind: Any) -> Any:
        return decode_json(await self.body(), kind)

    async def json(self) -> Any:
        """The handler's `data`. Litestar would build plain values first, and then take "5" for a number."""
        return await self.decode(self.route_handler.parsed_fn_signature.parameters["data"].annotation)
