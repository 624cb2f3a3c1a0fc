"""Settings from the environment: each field is read from radiofix_<FIELD>."""

import os
from pathlib import Path
from typing import Annotated

import msgspec
import platformdirs

from radiofix.errors import InputError

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
Address = Annotated[str, msgspec.Meta(pattern=r"^https?://[^\s@]+$")]
Label = Annotated[str, msgspec.Meta(pattern="^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]


class Settings(msgspec.Struct, frozen=True):
    home: Path
    host: str = "127.0.0.1"
    port: Port = 3000
    mlflow_port: Port = 5000
    prefect_port: Port = 4200
    workers: Annotated[int, msgspec.Meta(ge=1)] = 1
    tls: bool | None = None  # whether the API speaks TLS; left unset, it does on any address but loopback
    rate_limit: Annotated[int, msgspec.Meta(ge=1)] = 50_000  # requests a second, for each token and worker
    watch_s: Annotated[int, msgspec.Meta(ge=5)] = 300  # between checks for drift and uploaded surveys
    database_url: Annotated[str, msgspec.Meta(pattern="^postgresql://")] | None = None  # in place of SQLite
    storage_url: Annotated[str, msgspec.Meta(pattern=r"^s3://[\w.-]+(/[\w.-]+)*/?$")] | None = None  # for files
    valkey_url: Annotated[str, msgspec.Meta(pattern="^(redis|rediss|unix)://")] | None = None  # joins replicas' streams
    prefect_url: Address | None = None  # of `radiofix prefect`, or of a team's own server
    mlflow_url: Address | None = None  # of a team's own tracking server, in place of the home's store
    environment: Label | None = None  # this installation's name on those two
    mlflow_link: Address | None = None  # where a browser finds MLflow, for the console's links
    prefect_link: Address | None = None  # and Prefect
    password: Annotated[str, msgspec.Meta(pattern="^[!-~]{16,}$")] | None = None  # of MLflow and Prefect
    dask: Annotated[str, msgspec.Meta(pattern=r"^([1-9]\d*|(tcp|tls)://\S+)$")] | None = None  # processes or address
    url: str = "http://127.0.0.1:3000"  # where the client looks for the API
    token: str | None = None  # what the client sends
    certificate: Path | None = None  # the one certificate that the client trusts, in place of public authorities
    admin_token: Annotated[str, msgspec.Meta(min_length=20)] | None = None  # for a server that has no token store

    @classmethod
    def load(cls, **overrides: object) -> "Settings":
        """Read the environment. Overrides that are not None, such as command-line options, come first."""
        values: dict[str, object] = {"home": platformdirs.user_data_dir("radiofix")}
        values |= {name: text for name in cls.__struct_fields__ if (text := os.environ.get(f"RADIOFIX_{name.upper()}"))}
        values |= {name: value for name, value in overrides.items() if value is not None}
        try:
            return msgspec.convert(
                values, cls, strict=False, dec_hook=lambda _, path: Path(path).expanduser().resolve()
            )
        except msgspec.ValidationError as error:
            cause, _, field = str(error).partition(" - at `$.")
            raise InputError(f"RADIOFIX_{field.rstrip('`').upper()} is not usable: {cause}.") from None

    def folder(self, *parts: str) -> Path:
        """A folder under the home, made if need be. The home is private, since it records where people were."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.home.joinpath(*parts)
        path.mkdir(parents=True, exist_ok=True)
        return path
