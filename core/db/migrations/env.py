"""What Alembic runs, on the connection that `migrate` gives it."""

from alembic import context

from radiofix.db import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
