"""The one client of Prefect's REST API."""

import os
import random
import time
from functools import cache
from typing import Any
from uuid import uuid4

import httpx

from radiofix.errors import InputError, UnreachableError
from radiofix.runtime.frameworks import prefect_sign_in
from radiofix.settings import Settings

# A team's Prefect answers 503 at once if another write reaches its SQLite first, so it may take many quick tries.
BUSY_S, BUSY_WAIT_S = 45.0, 0.3
_trust = cache(httpx.create_ssl_context)  # reading the authorities takes longer than a call does


class PrefectApi:
    """Each call gives the reply's JSON, or None for what does not exist or has been made already."""

    def __init__(self, settings: Settings, url: str) -> None:
        self.settings, self.url = settings, url
        verify = _trust() if url.startswith("https:") else False
        limits = httpx.Limits(keepalive_expiry=3)  # the server closes an idle connection after five seconds
        self._http = httpx.Client(base_url=url, verify=verify, timeout=30, limits=limits, trust_env=False)
        if settings.prefect_url and (key := os.environ.get("PREFECT_API_KEY")):
            self._http.headers["authorization"] = f"Bearer {key}"
        else:
            name, _, password = prefect_sign_in(settings).partition(":")
            self._http.auth = httpx.BasicAuth(name, password)

    def __enter__(self) -> "PrefectApi":
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, path: str) -> Any:
        return self._call("GET", path)

    def post(self, path: str, body: object = None) -> Any:
        return self._call("POST", path, body)

    def patch(self, path: str, body: object) -> None:
        self._call("PATCH", path, body)

    def delete(self, path: str) -> None:
        self._call("DELETE", path)

    def _call(self, method: str, path: str, body: object = None, signed: bool = False) -> Any:
        deadline = time.monotonic() + BUSY_S
        while True:
            try:
                reply = self._http.request(method, path, json=body)
            except httpx.TransportError:
                raise UnreachableError("Prefect is silent. Try again, or see its log.") from None
            if reply.status_code != 503 or time.monotonic() > deadline:
                break
            reply.extensions["network_stream"].close()  # or the server would, unannounced, during the next try
            time.sleep(random.uniform(0, BUSY_WAIT_S))
        if reply.status_code in (404, 409):
            return None
        if reply.status_code == 401:
            raise InputError(
                "Prefect refuses the password. Give both the same RADIOFIX_PASSWORD or, for a server of your own, "
                "set PREFECT_API_AUTH_STRING."
            )
        if reply.status_code == 403 and "csrf" in reply.text.lower() and not signed:  # a server may be set to ask
            client = str(uuid4())
            token = self.get(f"csrf-token?client={client}")["token"]
            self._http.headers.update({"prefect-csrf-client": client, "prefect-csrf-token": token})
            return self._call(method, path, body, signed=True)
        if not reply.is_success:
            raise UnreachableError(f"Prefect answers {reply.status_code}. Try again, or see its log.")
        return reply.json() if reply.content else None
