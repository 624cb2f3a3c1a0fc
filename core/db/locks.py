"""Locks that every process of an installation respects: files in the home or, with PostgreSQL, advisory locks.

A lock is freed when its holder dies. The thread that holds one may take it again.
"""

import fcntl
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from radiofix.settings import Settings

StillHeld = Callable[[], bool]
_held: dict[tuple[int, str, str], StillHeld] = {}


@contextmanager
def lock(settings: Settings, name: str, timeout_s: float | None = None) -> Iterator[StillHeld]:
    """Raises `TimeoutError` after waiting that long. A restart of PostgreSQL frees a lock, so long holders ask."""
    key = threading.get_ident(), settings.database_url or str(settings.home), name
    if key in _held:
        yield _held[key]
        return
    with (_advisory if settings.database_url else _file)(settings, [name], timeout_s) as _held[key]:
        try:
            yield _held[key]
        finally:
            del _held[key]


@contextmanager
def lock_all(settings: Settings, names: list[str]) -> Iterator[None]:
    """On one connection, however many they are. The holder may not take them again."""
    with (_advisory if settings.database_url else _file)(settings, sorted(names), None):
        yield


@contextmanager
def in_use(settings: Settings, alone: bool = False) -> Iterator[StillHeld]:
    """Every server holds this, together. Whoever asks to be `alone` gets a `TimeoutError` while any other holds it."""
    if settings.database_url:
        with _advisory(settings, ["in use"], 0.5 if alone else None, shared=not alone) as held:
            yield held
        return
    with (settings.folder("locks") / "in-use").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)  # filelock has no shared ones
        except BlockingIOError:
            raise TimeoutError("The installation is in use.") from None
        yield lambda: True


@contextmanager
def _file(settings: Settings, names: list[str], timeout_s: float | None) -> Iterator[StillHeld]:
    from filelock import FileLock

    with ExitStack() as stack:
        for name in names:
            stack.enter_context(FileLock(settings.folder("locks") / name, -1 if timeout_s is None else timeout_s))
        yield lambda: True


@contextmanager
def _advisory(
    settings: Settings, names: list[str], timeout_s: float | None, shared: bool = False
) -> Iterator[StillHeld]:
    import psycopg

    from radiofix.db.postgres import failure, open_postgres

    def still_held() -> bool:
        try:
            return bool(connection.execute("SELECT 1"))
        except psycopg.OperationalError:
            return False

    with closing(open_postgres(str(settings.database_url))) as connection:
        try:
            connection.execute(f"SET lock_timeout = {0 if timeout_s is None else max(1, round(1000 * timeout_s))}")
            for name in names:
                function = "pg_advisory_lock_shared" if shared else "pg_advisory_lock"
                connection.execute(f"SELECT {function}(hashtextextended(%s, 0))", [f"lock {name}"])
        except psycopg.errors.LockNotAvailable:
            raise TimeoutError(f"The lock {name!r} is held elsewhere.") from None
        except psycopg.OperationalError as error:
            raise failure(error) from None
        yield still_held
