"""The OpenAPI document, which Litestar makes from the handlers' signatures."""

from functools import cache
from inspect import signature
from typing import Any

import msgspec
from litestar import Litestar
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from radiofix import __version__
from radiofix.serving.http.problems import PROBLEM
from radiofix.serving.http.requests import ApiRequest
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
    # msgspec's schemas of the bodies have all their limits, of which Litestar's have only some.
    bodies = [Problem, *(route.data_type for route in ROUTES if route.data_type)]
    [problem, *_], schemas = msgspec.json.schema_components(bodies, ref_template=_SCHEMAS)
    document["components"]["schemas"] |= schemas
    for route in ROUTES:
        operation = document["paths"][route.full_path][route.method.lower()]
        failure = {"description": "What is wrong, and the remedy.", "content": {PROBLEM: {"schema": problem}}}
        operation["responses"] = {"200": operation["responses"]["200"], "default": failure}
        if "body" in signature(route.handle).parameters:
            file = {"schema": {"type": "string", "format": "binary"}}
            operation["requestBody"] = {"required": True, "content": {"application/octet-stream": file}}
        if not route.roles:
            operation["security"] = []
    return document
