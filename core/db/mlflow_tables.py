"""What MLflow has no call for: moving its artifacts, and copying all that it knows to another database."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import JSON, Connection, MetaData, NullPool, Table, create_engine, func, select, text

from radiofix.db.framework_databases import ARTIFACTS

PAGE = 2_000  # rows
_ADDRESSES = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


@contextmanager
def one_moment(uri: str) -> Iterator[Connection]:
    """A transaction that sees no other's changes."""
    sqlite = uri.startswith("sqlite")
    options = {"connect_args": {"timeout": 60}} if sqlite else {"isolation_level": "REPEATABLE READ"}
    with create_engine(uri, poolclass=NullPool, hide_parameters=True, **options).begin() as connection:
        if sqlite:
            connection.exec_driver_sql("BEGIN")  # sqlite3 leaves it out before reads
        yield connection


def repoint_artifacts(database: Connection, root: str) -> None:
    """MLflow records whole addresses. This makes them all begin with `root`, the artifacts' folder."""
    for table, column in _ADDRESSES:
        found = database.scalars(text(f"SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL")).all()
        moves = [{"old": old, "new": f"{root}/{old.rpartition(ARTIFACTS)[2]}"} for old in found if ARTIFACTS in old]
        if moves := [move for move in moves if move["old"] != move["new"]]:
            database.execute(text(f"UPDATE {table} SET {column} = :new WHERE {column} = :old"), moves)


def is_unused(database: Connection) -> bool:
    return not any(database.scalar(text(f"SELECT count(*) FROM {name}")) for name in ("runs", "registered_models"))


def copy_mlflow(reading: Connection, writing: Connection) -> None:
    """In place of all that is there. The same MLflow has made the tables of both."""
    old, new = {table.name: table for table in _tables(reading)}, _tables(writing)
    for table in reversed(new):
        writing.execute(table.delete())
    for table in new:
        rows = reading.execute(select(old[table.name]).execution_options(yield_per=PAGE))
        for page in rows.mappings().partitions():
            writing.execute(table.insert(), [dict(row) for row in page])
        if writing.dialect.name == "postgresql" and (counted := table.autoincrement_column) is not None:
            counter = func.pg_get_serial_sequence(table.name, counted.name)
            writing.execute(select(func.setval(counter, func.coalesce(func.max(counted), 0) + 1, False)))


def _tables(database: Connection) -> list[Table]:
    """Each after those that it refers to."""
    found = MetaData()
    found.reflect(database, only=lambda name, _: not name.startswith("alembic_version"))
    for column in (column for table in found.tables.values() for column in table.columns):
        if isinstance(column.type, JSON):
            column.type.none_as_null = True
    return found.sorted_tables
