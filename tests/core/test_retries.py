"""How long a refused request is repeated. tests/servers shows it in front of a real Prefect."""

import asyncio

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import Response

from radiofix.scheduler import retries


@pytest.mark.parametrize(("database", "is_repeated"), [("", True), ("postgresql+asyncpg://host/name", False)])
def test_a_lasting_refusal_reaches_the_caller_and_only_sqlites_is_repeated(monkeypatch, database, is_repeated):
    monkeypatch.setattr(retries, "PATIENCE_S", 1.0)
    monkeypatch.setenv("PREFECT_SERVER_DATABASE_CONNECTION_URL", database)
    bodies = []

    async def refusing(scope, receive, send):
        bodies.append(await Request(scope, receive).body())
        await Response("busy", 503)(scope, receive, send)

    async def post():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(retries.retrying(refusing))) as client:
            return await client.post("http://prefect/api/flows/", content=b"run")

    reply = asyncio.run(post())
    assert (reply.status_code, reply.text, set(bodies), len(bodies) > 1) == (503, "busy", {b"run"}, is_repeated)
