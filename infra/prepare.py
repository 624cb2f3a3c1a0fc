"""Runs before the rest of compose.yaml, at every start. It makes whichever of these is missing, and the tables."""

import socket
from contextlib import closing, suppress
from ipaddress import ip_address

import boto3

from radiofix.db.connections import connect
from radiofix.serving.launch.certificates import certificate_files
from radiofix.settings import Settings
from radiofix.store.access.tokens import Role, create_token, find_grant


def make_bucket(settings: Settings) -> None:
    s3, name = boto3.client("s3"), str(settings.storage_url).removeprefix("s3://")
    if name not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
        s3.create_bucket(Bucket=name)


def make_certificate(settings: Settings) -> None:
    """It names this container's host name, which is PUBLIC_HOST and may be an address."""
    address = "127.0.0.1"
    with suppress(ValueError):
        address = str(ip_address(socket.gethostname()))
    certificate_files(settings, address)


def make_metrics_token(settings: Settings) -> None:
    """Prometheus reads the file at each scrape. A token that was revoked, or lost in a restore, is replaced."""
    path = settings.folder("metrics") / "token"
    with closing(connect(settings)) as database:
        if not (path.exists() and find_grant(database, path.read_text())):
            path.write_text(create_token(database, Role.READER, name="prometheus")[0])
            path.chmod(0o644)  # Prometheus has another user, and no third container has this volume


if __name__ == "__main__":
    for make in (make_bucket, make_certificate, make_metrics_token):
        make(Settings.load())
