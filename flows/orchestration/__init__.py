"""Prefect: its server, deployments and workers."""
