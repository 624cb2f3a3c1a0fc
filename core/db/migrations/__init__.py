"""The database's tables, as Alembic revisions. A revision's id is the format version that it leads to."""

import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Engine, NullPool, create_engine, event

from radiofix.db import DATABASE_FORMAT
from radiofix.db.connections import Database
from radiofix.db.locks import lock
from radiofix.db.sqlite import Sqlite
from radiofix.settings import Settings

_one_at_a_time = threading.Lock()  # Alembic keeps the running migration in globals


def engine(settings: Settings, writes: bool = False, alone: bool = False) -> Engine:
    """SQLAlchemy's view of the database. A transaction on it sees one moment, and takes in changes of tables."""
    if url := settings.database_url:
        from radiofix.db.postgres import open_postgres

        options = {"poolclass": NullPool, "isolation_level": "REPEATABLE READ"}
        return create_engine("postgresql+psycopg://", creator=lambda: open_postgres(url), **options)
    made = create_engine("sqlite://", creator=lambda: Sqlite(settings), poolclass=NullPool)
    if alone:  # without its log, which would hold a second copy of all that one transaction writes
        event.listen(made, "connect", lambda connection, _: connection.execute("PRAGMA journal_mode = DELETE"))
    begin = "BEGIN IMMEDIATE" if writes else "BEGIN"  # sqlite3 leaves it out
    event.listen(made, "begin", lambda connection: connection.exec_driver_sql(begin))
    return made


def migrate(settings: Settings, database: Database) -> None:
    """All at once or not at all."""
    with _one_at_a_time, lock(settings, "migration"), engine(settings, writes=True).begin() as connection:
        if (found := database.format_version()) == DATABASE_FORMAT:
            return
        config = Config(attributes={"connection": connection, "settings": settings, "earlier_format": found})
        config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        command.stamp(config, str(found or "base"))  # SQLite has its version in the file's header
        command.upgrade(config, "head")
        if not settings.database_url:
            connection.exec_driver_sql(f"PRAGMA user_version = {DATABASE_FORMAT}")
