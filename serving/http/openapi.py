"""The OpenAPI document, which Litestar makes from the handlers' signatures."""

from functools import cache
from inspect import signature
from typing import Any, get_args

import msgspec
from litestar import Litestar
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from radiofix import __version__
from radiofix.serving.http.problems import PROBLEM
from radiofix.serving.http.requests import ApiRequest
from radiofix.serving.http.routing import Route
from radiofix.serving.routes import ROUTES
from radiofix.types.scans import Problem

_SCHEMAS = "#/components/schemas/{name}"


@cache
def openapi_document() -> dict[str, Any]:
    token = Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")})
    config = OpenAPIConfig("radiofix", __version__, components=token, security=[{"token": []}])
    handlers = [route.handler() for route in ROUTES]
    app = Litestar(handlers, request_class=ApiRequest, openapi_config=config, logging_config=None)
    document = app.openapi_schema.to_schema()
    # Litestar's schemas lack some of the limits, and take a struct that is sent as an array for an object.
    kinds = [Problem, *(kind for route in ROUTES for kind in _types(route))]
    references, schemas = msgspec.json.schema_components(kinds, ref_template=_SCHEMAS)
    document["components"]["schemas"] |= schemas
    schema = {kind: {"schema": reference} for kind, reference in zip(kinds, references, strict=True)}
    schema[bytes] = {"schema": {"type": "string", "format": "binary"}}
    failure = {"description": "What is wrong, and the remedy.", "content": {PROBLEM: schema[Problem]}}
    for route in ROUTES:
        operation = document["paths"][route.full_path][route.method.lower()]
        operation["responses"] = {"200": operation["responses"]["200"], "default": failure}
        if "body" in signature(route.handle).parameters:
            accepts = route.accepts or {"application/octet-stream": bytes}
            content = {media: schema[kind] for media, kind in accepts.items()}
            operation["requestBody"] = {"required": True, "content": content}
        if not route.roles:
            operation["security"] = []
    return document


def _types(route: Route) -> list[Any]:
    reply = signature(route.handle).return_annotation
    replies = [kind for kind in (reply, *get_args(reply)) if isinstance(kind, msgspec.StructMeta)]
    return [kind for kind in (route.data_type, *(route.accepts or {}).values(), *replies) if kind]
