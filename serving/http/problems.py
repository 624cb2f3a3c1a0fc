"""Every failure as RFC 9457 problem details."""

from http import HTTPStatus
from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException, MethodNotAllowedException, NotFoundException

from radiofix.db.connections import FAILURES
from radiofix.errors import ApiError, InputError, NotFoundError, RefusedError, UnreachableError
from radiofix.serving.monitoring import log
from radiofix.types.scans import Problem

PROBLEM = "application/problem+json"
_STATUSES = {InputError: 422, NotFoundError: 404, RefusedError: 409}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


def problem_response(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    failure = as_api_error(error, route_name(request.scope))
    problem = Problem(failure.status, HTTPStatus(failure.status).phrase, str(failure))
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(failure.status)
    return Response(problem, status_code=failure.status, media_type=PROBLEM, headers=headers)


def route_name(scope: Any) -> str:
    """For the metrics and the log, which never hold a path."""
    handler = scope.get("route_handler")
    return handler.opt.get("route_name", handler.handler_name) if handler else scope["route_name"]


def as_api_error(error: Exception, route: str) -> ApiError:
    if isinstance(error, ApiError):
        return error
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return ApiError(status, str(error))
    if isinstance(error, NotFoundException):
        return ApiError(404, "There is no such path. /openapi.json lists them.")
    if isinstance(error, MethodNotAllowedException) and error.headers:
        methods = [method for method in error.headers["allow"].split(", ") if method != "OPTIONS"]
        return ApiError(405, f"This path takes {' or '.join(methods)}.")
    if isinstance(error, HTTPException) and error.status_code < 500:
        return ApiError(error.status_code, f"{error.detail}.")
    if isinstance(error, UnreachableError):
        return ApiError(503, f"{error} Send the request again.")
    if isinstance(error, FAILURES):
        log.error("The database failed: %s", error, extra={"fields": {"route": route}})
        return ApiError(503, f"The database failed: {error}. Send the request again.")
    log.error("A request failed", exc_info=error, extra={"fields": {"route": route}})
    return ApiError(500, "The server failed. Its log has the cause.")
