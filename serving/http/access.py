"""Who may call what, on which site."""

import time
from collections.abc import Collection

from radiofix.db.connections import Database
from radiofix.errors import ApiError, InputError, NotFoundError
from radiofix.serving.champions import Champions
from radiofix.settings import Settings
from radiofix.store.sites import Site, require_site
from radiofix.store.tokens import Grant, Role, digest, find_grant

REMEMBER_S = 1.0  # how long a revoked token or a changed site setting may linger


class Access:
    def __init__(self, settings: Settings, database: Database, champions: Champions) -> None:
        self._settings, self._database, self._champions = settings, database, champions
        self._grants: dict[bytes, Grant] = {}
        self._sites: dict[str, Site] = {}
        self._forget_at = 0.0

    def identify(self, authorization: bytes) -> Grant:
        if (now := time.monotonic()) > self._forget_at:
            self._grants, self._sites, self._forget_at = {}, {}, now + REMEMBER_S
        if (grant := self._grants.get(authorization)) is None:
            grant = self._grants[authorization] = self._find(authorization)
        return grant

    def allow(self, authorization: bytes, roles: Collection[Role]) -> Grant:
        """By role alone, for what concerns no one site."""
        grant = self.identify(authorization)
        if grant.role not in roles:
            raise ApiError(403, f"A {grant.role} token cannot do this. It takes the role {' or '.join(roles)}.")
        return grant

    def grant(self, authorization: bytes, roles: Collection[Role], site: str | None) -> Grant:
        grant = self.allow(authorization, roles)
        if grant.site is not None and grant.site != site:
            raise ApiError(403, f"This token is for the site {grant.site!r} alone.")
        return grant

    def site(self, name: str) -> Site:
        if name not in self._sites:
            try:
                self._sites[name] = require_site(self._database, name)
            except (InputError, NotFoundError) as error:
                if self._champions.get(name) is None:
                    raise ApiError(404, str(error)) from None
                self._sites[name] = Site(name=name)  # a packaged Bento has the model, and no site folder
        return self._sites[name]

    def _find(self, authorization: bytes) -> Grant:
        scheme, _, token = authorization.decode("latin-1").partition(" ")
        if scheme.lower() != "bearer":
            raise ApiError(401, "Send the header `Authorization: Bearer TOKEN`. `radiofix token create` makes a token.")
        if self._settings.admin_token and digest(token.strip()) == digest(self._settings.admin_token):
            return Grant("environment", Role.ADMIN)
        if grant := find_grant(self._database, token.strip()):
            return grant
        raise ApiError(401, "The token in `Authorization` is unknown or revoked. `radiofix token create` makes one.")
