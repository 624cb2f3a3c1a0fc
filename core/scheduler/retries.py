"""Prefect on SQLite answers 503 at once if another write lands between a request's first read and its own write.

Its Python client then tries again after seconds, and a browser or a script does not. So our servers do it for them.
Taking the write lock first would not do, since some of Prefect's transactions open a second one.
"""

import asyncio
import os
import random
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

PATIENCE_S, PAUSE_S = 10.0, 0.02


def retrying(prefect: ASGIApp) -> ASGIApp:
    if os.environ.get("PREFECT_SERVER_DATABASE_CONNECTION_URL", "").startswith("postgresql"):
        return prefect  # there, 503 means that the database is down, and callers should hear so at once
    one_at_a_time = asyncio.Lock()  # or the repeated requests would get in each other's way again

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method", "GET") == "GET":
            return await prefect(scope, receive, send)
        deadline = time.monotonic() + PATIENCE_S
        received: list[Message] = []

        async def is_refused() -> bool:
            unread, refused = received.copy(), False

            async def receive_again() -> Message:
                if unread:
                    return unread.pop(0)
                received.append(await receive())
                return received[-1]

            async def send_unless_refused(message: Message) -> None:
                nonlocal refused
                refused = refused or (message.get("status") == 503 and time.monotonic() < deadline)
                if not refused:
                    await send(message)

            try:
                await prefect(dict(scope), receive_again, send_unless_refused)
            except Exception:  # Starlette raises the cause after it has answered
                if not refused:
                    raise
            return refused

        if await is_refused():
            async with one_at_a_time:
                while await is_refused():
                    await asyncio.sleep(random.uniform(0, PAUSE_S))

    return app
