"""MLflow's server behind the home's password. Whoever can move an alias chooses the model that is served.

MLflow takes a quarter of a gigabyte and most installations seldom look at it, so it is imported on first use.
"""

import asyncio
import base64
import os
import secrets
from functools import cache

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from radiofix.db.framework_databases import mlflow_uri
from radiofix.runtime.frameworks import USER, artifacts_folder, open_mlflow, password
from radiofix.settings import Settings

_settings = Settings.load()
_SIGN_IN = b"Basic " + base64.b64encode(f"{USER}:{password(_settings)}".encode())
_CHALLENGE = PlainTextResponse(
    "Sign in with the name radiofix, and RADIOFIX_PASSWORD or the password in the home.",
    401,
    {"www-authenticate": 'Basic realm="radiofix"'},
)
_loading = asyncio.Lock()


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["path"] == "/health":
        await PlainTextResponse("OK")(scope, receive, send)
    elif secrets.compare_digest(dict(scope["headers"]).get(b"authorization", b""), _SIGN_IN):
        async with _loading:
            mlflow_app = await asyncio.to_thread(_mlflow_app)
        await mlflow_app(scope, receive, send)
    else:
        await _CHALLENGE(scope, receive, send)


def loaded_app() -> ASGIApp:
    _mlflow_app()
    return app


@cache
def _mlflow_app() -> ASGIApp:
    open_mlflow(_settings)
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = mlflow_uri(_settings)
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifacts_folder(_settings).as_uri()
    from mlflow.server.fastapi_app import app  # it reads the variables above on import

    return app
