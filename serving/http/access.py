"""Who may call what, on which site. Tokens and sites are looked up off the event loop, and remembered for a second."""

import asyncio
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, TypeVar

from radiofix.db.connections import Database
from radiofix.errors import ApiError, InputError, NotFoundError
from radiofix.serving.champions import Champions
from radiofix.serving.http.sessions import session_token
from radiofix.settings import Settings
from radiofix.store.access.tokens import Grant, Role, digest, find_grant
from radiofix.store.sites import Site, require_site
from radiofix.store.surveys.tags import enrolled_tags

Key = TypeVar("Key")
Value = TypeVar("Value")
REMEMBER_S = 1.0  # how long a revoked token or a changed site setting may linger


class Remembered(Generic[Key, Value]):
    """Requests that want the same thing at once share one look-up. A failure is not remembered."""

    def __init__(self, find: Callable[[Key], Value], thread: ThreadPoolExecutor) -> None:
        self._find, self._thread = find, thread
        self._values: dict[Key, Value] = {}
        self._finding: dict[Key, asyncio.Future[Value]] = {}
        self._forget_at = 0.0

    async def get(self, key: Key) -> Value:
        if (now := time.monotonic()) > self._forget_at:
            self._values, self._forget_at = {}, now + REMEMBER_S
        values = self._values
        if key not in values:
            if (finding := self._finding.get(key)) is None:
                finding = self._finding[key] = asyncio.wrap_future(self._thread.submit(self._find, key))
            try:
                values[key] = await asyncio.shield(finding)
            finally:
                self._finding.pop(key, None)
        return values[key]

    def forget(self) -> None:
        self._values = {}


class Access:
    def __init__(self, settings: Settings, database: Database, champions: Champions) -> None:
        self._settings, self._database, self._champions = settings, database, champions
        self._thread = ThreadPoolExecutor(1, "look-ups")  # its own, so that no request waits behind a long read
        self._grants, self._sites = Remembered(self._grant, self._thread), Remembered(self._site, self._thread)
        self._tags = Remembered(partial(enrolled_tags, database), self._thread)
        self.identify, self.site, self.tags = self._grants.get, self._sites.get, self._tags.get

    async def grant(self, authorization: bytes, roles: Collection[Role], site: str | None) -> Grant:
        """With no site, by role alone."""
        grant = await self.identify(authorization)
        if grant.role not in roles:
            raise ApiError(403, f"A {grant.role} token cannot do this. It takes the role {' or '.join(roles)}.")
        if site is not None and grant.site not in (None, site):
            raise ApiError(403, f"This token is for the site {grant.site!r} alone.")
        return grant

    async def token(self, authorization: bytes) -> str:
        return await self.look_up(self._token, authorization)

    async def look_up(self, find: Callable[..., Value], *args: Any) -> Value:
        """On the thread that owns this object's database connection."""
        return await asyncio.wrap_future(self._thread.submit(find, *args))

    def forget(self) -> None:
        """Makes a change that this worker has just made count at once."""
        for remembered in (self._grants, self._sites, self._tags):
            remembered.forget()

    def close(self) -> None:
        self._thread.shutdown()
        self._database.close()

    def _site(self, name: str) -> Site:
        try:
            return require_site(self._database, name)
        except (InputError, NotFoundError) as error:
            if self._champions.get(name) is None:
                raise ApiError(404, str(error)) from None
            return Site(name=name)  # a packaged Bento has the model, and no stored site

    def _grant(self, authorization: bytes) -> Grant:
        token = self._token(authorization)
        if self._settings.admin_token and digest(token) == digest(self._settings.admin_token):
            return Grant("environment", Role.ADMIN)
        if grant := find_grant(self._database, token):
            return grant
        raise ApiError(401, "The token is unknown or revoked. `radiofix token create` makes one.")

    def _token(self, authorization: bytes) -> str:
        scheme, _, secret = authorization.decode("latin-1").partition(" ")
        if scheme.lower() == "bearer":
            return secret.strip()
        if scheme == "Session":
            return session_token(self._database, secret)
        raise ApiError(401, "Send the header `Authorization: Bearer TOKEN`. `radiofix token create` makes a token.")
