"""The OpenAPI document, from the route table and the wire types."""

import re
from typing import Any

import msgspec

from radiofix import __version__
from radiofix.serving.http.asgi import JSON, QUERIED
from radiofix.serving.http.calls import Route
from radiofix.serving.routes.positions import ROUTES
from radiofix.types.scans import Problem


def openapi_document() -> dict[str, Any]:
    kinds = [Problem, *(kind for route in ROUTES for kind in (route.input, route.reply) if kind)]
    references, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    reference = dict(zip(kinds, references, strict=True)) | {bytes: {"type": "string", "format": "binary"}}

    def content(media: str, kind: type, description: str) -> dict[str, Any]:
        return {"description": description, "content": {media: {"schema": reference[kind]}}}

    def operation(route: Route) -> dict[str, Any]:
        names = re.findall(r"{(\w+)}", route.full_path)
        media = route.stream or route.media or JSON
        described: dict[str, Any] = {
            "operationId": route.handle.__name__,
            "summary": route.handle.__doc__,
            "description": f"Roles: {', '.join(route.roles)}.",
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names
            ],
            "responses": {
                "200": content(media, route.reply, "Done."),
                "default": content("application/problem+json", Problem, "What is wrong, and the remedy."),
            },
        }
        if not route.roles:
            described |= {"description": "Takes no token.", "security": []}
        if route.input and route.method in QUERIED:
            query = schemas[route.input.__name__]
            described["parameters"] += [
                {"name": name, "in": "query", "required": name in query["required"], "schema": kind}
                for name, kind in query["properties"].items()
            ]
        elif route.input:
            media = "application/octet-stream" if route.input is bytes else JSON
            described["requestBody"] = {"required": True, **content(media, route.input, "May be gzip.")}
        return described

    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        paths.setdefault(route.full_path, {})[route.method.lower()] = operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "radiofix", "version": __version__},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
    }
