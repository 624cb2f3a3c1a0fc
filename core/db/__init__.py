"""Connections to SQLite, PostgreSQL and S3, locks, and the migrations that make the tables."""

DATABASE_FORMAT = 2  # raise it with each revision in migrations/versions
VERSION_TABLE = "radiofix_version"  # Alembic's, under a name that no other program's migrations use
