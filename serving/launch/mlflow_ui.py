"""MLflow's server behind the home's password. Whoever can move an alias chooses the model that is served."""

import base64
import os
import secrets

from radiofix.runtime.framework_databases import mlflow_uri
from radiofix.runtime.frameworks import USER, artifacts_folder, open_mlflow, password
from radiofix.serving.http.asgi import Message, Receive, Send
from radiofix.settings import Settings

_settings = Settings.load()
open_mlflow(_settings)

from mlflow.server import constants  # noqa: E402

os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = mlflow_uri(_settings)
os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifacts_folder(_settings).as_uri()

from mlflow.server.fastapi_app import app as mlflow_app  # noqa: E402  (it reads the variables above on import)
from starlette.responses import PlainTextResponse  # noqa: E402

_SIGN_IN = b"Basic " + base64.b64encode(f"{USER}:{password(_settings)}".encode())
_CHALLENGE = PlainTextResponse(
    "Sign in with the name radiofix, and RADIOFIX_PASSWORD or the password in the home.",
    401,
    {"www-authenticate": 'Basic realm="radiofix"'},
)


async def app(scope: Message, receive: Receive, send: Send) -> None:
    is_open = scope["type"] == "lifespan" or scope["path"] == "/health"
    if is_open or secrets.compare_digest(dict(scope["headers"]).get(b"authorization", b""), _SIGN_IN):
        await mlflow_app(scope, receive, send)
    else:
        await _CHALLENGE(scope, receive, send)
