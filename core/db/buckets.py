"""Paths in S3-compatible storage. The endpoint and the keys come from the AWS_* variables, as they do for MLflow."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from s3fs import S3FileSystem
from upath.implementations.cloud import S3Path
from upath.registry import register_implementation

# isort: split
from aiohttp import ClientError as TransferError  # last, so that what a base install misses is the right extra

from radiofix.errors import UnreachableError

STORAGE = "The storage (RADIOFIX_STORAGE_URL)"


@contextmanager
def storage_errors() -> Iterator[None]:
    """Storage that fails must never pass for a file that is absent."""
    try:
        yield
    except NoCredentialsError:
        raise UnreachableError(f"{STORAGE} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.") from None
    except PermissionError as error:
        raise UnreachableError(f"{STORAGE} refuses the keys in AWS_ACCESS_KEY_ID and its secret: {error}") from None
    except (FileNotFoundError, FileExistsError) as error:
        if "NoSuchBucket" in str(error.__cause__ or error.__context__):
            raise UnreachableError(f"{STORAGE} names a bucket that does not exist. Make it first.") from None
        raise
    except (BotoCoreError, ClientError, TransferError, OSError) as error:
        if "PreconditionFailed" in str(error.__cause__):  # of a write that must not replace
            raise FileExistsError from None
        raise UnreachableError(f"{STORAGE} failed: {str(error) or type(error).__name__}") from None


class _FileSystem(S3FileSystem):
    connect_timeout, retries = 3, 2

    async def _call_s3(self, *args: Any, **kwargs: Any) -> Any:
        with storage_errors():
            return await super()._call_s3(*args, **kwargs)

    async def _lsdir(self, *args: Any, **kwargs: Any) -> Any:
        with storage_errors():
            return await super()._lsdir(*args, **kwargs)

    async def _cat_file(self, *args: Any, **kwargs: Any) -> Any:
        with storage_errors():
            return await super()._cat_file(*args, **kwargs)

    async def _isfile(self, path: str) -> bool:
        try:
            return (await self._info(path))["type"] == "file"
        except FileNotFoundError:  # fsspec's own takes any error for a no
            return False


class BucketPath(S3Path):
    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, storage_options: Mapping[str, Any]) -> S3FileSystem:
        # Other machines write here too, so no listing is remembered. The endpoint also keys fsspec's cache of clients.
        return _FileSystem(
            use_listings_cache=False,
            endpoint_url=os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
            config_kwargs={"retries": {"mode": "standard", "total_max_attempts": 2}},
        )

    def read_bytes(self) -> bytes:
        """In one request, so that a file that is being replaced comes whole."""
        return self.fs.cat_file(self.path)

    def mkdir(self, *args: Any, **kwargs: Any) -> None:
        """S3 has no folders, and the bucket is its owner's to make."""


register_implementation("s3", BucketPath, clobber=True)
