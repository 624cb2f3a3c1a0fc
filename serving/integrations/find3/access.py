"""Who is calling for which site, and the form of FIND3's replies."""

from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

import msgspec
from litestar import Response

from radiofix.errors import ApiError
from radiofix.serving.http.problems import as_api_error
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.state import Worker
from radiofix.store.access.tokens import Grant, Role
from radiofix.store.sites import Site, site_names

Reply = dict[str, Any]


async def guard(connection: Any, _: object) -> None:
    """Every path takes a token. Names are matched as FIND3 does: trimmed, and in lower case."""
    path, worker = connection.path_params, connection.scope["worker"]
    names = {name: unquote(text.removeprefix("/")).strip().lower() for name, text in path.items()}
    connection.scope["path_params"] = names | {"token": path["token"]}
    worker.rates.admit((await worker.access.identify(_authorization(connection))).id)


def _authorization(connection: Any) -> bytes:
    return f"Bearer {connection.path_params['token']}".encode("latin-1")


async def access(connection: Any, family: str, roles: Collection[Role]) -> tuple[Grant, Site]:
    """The family is the site's name."""
    worker: Worker = connection.scope["worker"]
    authorization, family = _authorization(connection), family.strip().lower()
    own = (await worker.access.identify(authorization)).site
    names = [own] if own else await worker.access.look_up(site_names, worker.settings)
    name = next((name for name in names if name.lower() == family), family)
    grant, site = await worker.access.grant(authorization, roles, name), await worker.access.site(name)
    if not site.find3:
        raise ApiError(403, f"FIND3's protocol is off for this site. Run `radiofix site set {name} find3=true`.")
    return grant, site


async def admit(request: ApiRequest, family: str, roles: Collection[Role]) -> None:
    request.grant, request.site = await access(request, family, roles)


def success(message: str, **fields: object) -> Reply:
    return {"success": True, "message": message, **fields}


def failure(_: object, error: Exception) -> Response[Reply]:
    """As in FIND3, a body that is turned down is still a 200."""
    status = 422 if isinstance(error, msgspec.ValidationError) else as_api_error(error, "find3").status
    message = str(error) if status < 500 else "The server failed, or is overloaded. Send the request again."
    return Response({"success": False, "message": message}, status_code=200 if status in (400, 422) else status)
