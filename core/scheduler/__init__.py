"""Prefect as the API and the commands use it: through its REST API, without importing it."""
