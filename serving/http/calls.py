"""What a route is, and what its handler is given."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from radiofix.errors import ApiError
from radiofix.serving.http.asgi import Request
from radiofix.serving.state import Worker
from radiofix.settings import Settings
from radiofix.store.sites import Site
from radiofix.store.tokens import Grant, Role

PREFIX = "/v1/sites/{site}/"
SENDERS = (Role.COLLECTOR, Role.ADMIN)
READERS = (Role.READER, Role.ADMIN)
ADMINS = (Role.ADMIN,)
NOBODY = Grant("", Role.COLLECTOR, site="")  # the caller of a route that takes no token

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(slots=True)
class Call:
    worker: Worker
    grant: Grant
    site: Site
    path: dict[str, str]
    input: Any  # the route's body, or for GET and DELETE its query

    def path_as(self, name: str, kind: Any) -> Any:
        try:
            return msgspec.convert(self.path[name], kind, strict=False)
        except msgspec.ValidationError as error:
            raise ApiError(422, f"In the path, `{name}` is not usable: {error}.") from None

    def on_site(
        self,
        function: Callable[Concatenate[Settings, str, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Awaitable[Result]:
        """Work on the site's files, off the event loop."""
        return asyncio.to_thread(function, self.worker.settings, self.site.name, *args, **kwargs)

    def speak_for(self, names: Iterable[str]) -> None:
        """An enrolled collector's token sends under the collector's own name alone."""
        if self.grant.collector and (others := set(names) - {self.grant.collector}):
            raise ApiError(403, f"This token is for the collector {self.grant.collector!r}, not {min(others)!r}.")


@dataclass(slots=True)
class ServerCall:
    """To a route whose path names no site."""

    worker: Worker
    grant: Grant
    request: Request
    path: dict[str, str]
    input: Any


@dataclass(frozen=True)
class Route:
    method: str
    path: str  # after PREFIX, unless it starts with a slash
    roles: tuple[Role, ...]  # with none, it takes no token
    handle: Callable[..., Awaitable[Any] | AsyncIterator[Sequence[Any]]]
    reply: type
    input: Any = None  # a type, or a union of them
    stream: str | None = None  # the media type, if `handle` yields batches of `reply`
    media: str | None = None  # the media type, if `handle` gives Content

    @property
    def full_path(self) -> str:
        return self.path if self.path.startswith("/") else PREFIX + self.path
