"""Connections to SQLite, PostgreSQL and S3, locks, and the migrations that make the tables."""
