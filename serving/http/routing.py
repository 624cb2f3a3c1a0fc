"""A route is a typed handler, its path, and who may call it. Here it becomes one of Litestar's."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, signature
from typing import Annotated, Any, get_args
from urllib.parse import parse_qsl, unquote, urlencode

import msgspec
from litestar.handlers import HTTPRouteHandler
from litestar.params import ParameterKwarg, PathParameter, QueryParameter

from radiofix.errors import ApiError
from radiofix.store.access.tokens import Role

JSON = "application/json"
PREFIX = "/v1/sites/{site}/"
SENDERS = (Role.COLLECTOR, Role.ADMIN)
READERS = (Role.READER, Role.ADMIN)
ADMINS = (Role.ADMIN,)
Limit = Annotated[int, msgspec.Meta(ge=1, le=100_000)]  # on the length of a reply
SITELESS_BODY_BYTES = 4096  # all that is read for a route with no site, of which some take no token


@dataclass(frozen=True)
class Route:
    method: str
    path: str  # after PREFIX, unless it starts with a slash. A `{page}` may hold slashes, and starts with one.
    roles: tuple[Role, ...]  # with none, it takes no token
    handle: Callable[..., Awaitable[Any]]
    media: str = JSON  # of the reply
    fast: bool = False  # answered without Litestar when it has no query; the handler takes the request and the body
    accepts: Mapping[str, type] | None = None  # by media type, for /openapi.json, if the handler decodes its own `body`

    @property
    def full_path(self) -> str:
        return self.path if self.path.startswith("/") else PREFIX + self.path

    @cached_property
    def data_type(self) -> Any:
        data = signature(self.handle).parameters.get("data")
        return get_args(data.annotation)[0] if data else None

    @cached_property
    def query_type(self) -> type[msgspec.Struct]:
        return self._parameters(QueryParameter)

    @cached_property
    def path_type(self) -> type[msgspec.Struct]:
        return self._parameters(PathParameter)

    def handler(self) -> HTTPRouteHandler:
        path = re.sub(r"{(\w+)}", r"{\1:str}", self.full_path.replace("{page}", "{page:path}"))
        return HTTPRouteHandler(
            path,
            http_method=self.method,  # type: ignore[arg-type]
            status_code=200,
            media_type=self.media,
            guards=[self._guard],
            operation_id=self.handle.__name__,
            summary=self.handle.__doc__,
            description=f"Roles: {', '.join(self.roles)}." if self.roles else "Takes no token.",
        )(self.handle)

    async def _guard(self, request: Any, _: object) -> None:
        """Runs before the body is read. The router matched the path as it was escaped, so a name may hold a slash."""
        path = request.scope["path_params"] = {name: unquote(text) for name, text in request.path_params.items()}
        if self.roles:
            await request.admit(self.roles, path.get("site"))
        if "site" not in path:
            request.max_body_bytes = SITELESS_BODY_BYTES
        _check("path", path, self.path_type)
        if self.full_path.startswith("/v1/"):
            request.scope["query_string"] = self._checked_query(request.scope["query_string"])
        if self.data_type and not await request.body():
            raise ApiError(400, "The body is empty, and should be JSON.")

    def _checked_query(self, query: bytes) -> bytes:
        """Without the parameters that are blank, which count as left out."""
        kinds = {field.name: field.type for field in msgspec.inspect.type_info(self.query_type).fields}  # type: ignore[attr-defined]
        values: dict[str, Any] = {}
        for name, text in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
            if name not in kinds:
                known = ", ".join(f"`{name}`" for name in kinds) or "none"
                raise ApiError(422, f"There is no query parameter `{name[:100]}`. This path takes {known}.")
            if not text:
                continue
            if _is_list(kinds[name]):
                values.setdefault(name, []).append(text)
            elif values.setdefault(name, text) != text:
                raise ApiError(422, f"The query has `{name}` twice. Give it once.")
        _check("query", values, self.query_type)
        return urlencode(values, doseq=True).encode()

    def _parameters(self, marker: type[ParameterKwarg]) -> type[msgspec.Struct]:
        """The handler's path or query parameters as one type. Litestar itself drops the limits in msgspec's `Meta`."""
        fields = [
            (one.name, one.annotation, msgspec.NODEFAULT if one.default is Parameter.empty else one.default)
            for one in signature(self.handle).parameters.values()
            if any(isinstance(note, marker) for note in get_args(one.annotation))
        ]
        return msgspec.defstruct(marker.__name__, fields, kw_only=True)


def _is_list(kind: msgspec.inspect.Type) -> bool:
    return any(isinstance(one, msgspec.inspect.ListType) for one in getattr(kind, "types", [kind]))


def _check(place: str, values: dict[str, Any], kind: type[msgspec.Struct]) -> None:
    try:
        msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ApiError(422, f"In the {place}: {str(error).replace('`$.', '`')}.") from None
