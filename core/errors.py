"""Every failure that a user can cause or mend. Messages name the cause and, where there is one, the remedy."""


class RadiofixError(Exception):
    """The root of the tree."""


class InputError(RadiofixError):
    """A file, option or request that cannot be understood."""


class NotFoundError(RadiofixError):
    """A site, version or token that does not exist."""


class RefusedError(RadiofixError):
    """Understood, but turned down by a check, the gate or a limit."""


class UnreachableError(RadiofixError):
    """A server that does not answer."""


class DatabaseError(RadiofixError):
    """PostgreSQL is down, or out of room. Trying again later may work."""


class ApiError(RadiofixError):
    """An HTTP error: raised in the server to answer with it, and in the client on receiving it."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def check_format(found: int, path: object, newest: int) -> None:
    if found > newest:
        raise RadiofixError(f"{path} has format {found}; this radiofix reads up to {newest}. Upgrade radiofix.")
