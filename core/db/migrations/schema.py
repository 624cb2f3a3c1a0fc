"""The kinds of column, table and index that the revisions are written in."""

import sqlalchemy as sa
from alembic import op

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")  # sorted alike everywhere
REAL: sa.types.TypeEngine = sa.Double().with_variant(sa.REAL(), "sqlite")
NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
FLAG = sa.Boolean().with_variant(sa.Integer(), "sqlite")
BYTES = JSON = sa.LargeBinary()


def columns(nullable: bool = False, **kinds: sa.types.TypeEngine) -> list[sa.Column]:
    return [sa.Column(name, kind, nullable=nullable) for name, kind in kinds.items()]


def table(name: str, key: str, *parts: sa.schema.SchemaItem, with_rowid: bool = True) -> None:
    op.create_table(name, *parts, sa.PrimaryKeyConstraint(*key.split()), sqlite_with_rowid=with_rowid)


def log(name: str, *parts: sa.schema.SchemaItem) -> None:
    """A table whose rows are numbered by `seq`. No number is used twice, so a worker may cache a row by it."""
    op.create_table(name, sa.Column("seq", NUMBER, primary_key=True), *parts, sqlite_autoincrement=True)


def index(name: str, on: str, keys: str, where: str | None = None, unique: bool = False) -> None:
    condition = sa.text(where) if where else None
    op.create_index(name, on, keys.split(), unique=unique, sqlite_where=condition, postgresql_where=condition)
