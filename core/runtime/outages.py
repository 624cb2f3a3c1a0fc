"""Tells a server that is down from any other failure, inside the errors of MLflow, Prefect and their libraries."""

import re
from collections.abc import Iterator

from radiofix.errors import DatabaseError, InputError, RadiofixError, UnreachableError

PASSING = (DatabaseError, UnreachableError)  # worth trying again
_DATABASE, _STORAGE = "PostgreSQL (RADIOFIX_DATABASE_URL)", "The storage (RADIOFIX_STORAGE_URL)"
# By name, since none of these libraries need be installed.
_SIGNS = {
    "psycopg.OperationalError": _DATABASE,
    "botocore.exceptions.BotoCoreError": _STORAGE,
    "botocore.exceptions.ClientError": _STORAGE,
    "httpx.TransportError": "Prefect",
    "prefect.exceptions.PrefectHTTPStatusError": "Prefect",
}


def outage_behind(error: BaseException) -> RadiofixError | None:
    for cause in _chain(error):
        if isinstance(cause, PASSING):
            return cause
        if _is_absent_file(cause):
            return None
        if refusal := _mlflow_server_failure(cause):
            return refusal
        for kind in type(cause).__mro__:
            if server := _SIGNS.get(f"{kind.__module__}.{kind.__name__}"):
                return UnreachableError(f"{server} failed: {(str(cause) or kind.__name__).splitlines()[0]}")
    # MLflow fetches files in threads, and keeps only the text of their errors.
    if "The following failures occurred while downloading" in str(error) and " s3://" in str(error):
        return UnreachableError(f"{_STORAGE} failed while MLflow fetched files.")
    return None


def raise_outage(error: BaseException) -> None:
    """For code that is about to blame a model or a name for an error."""
    if outage := outage_behind(error):
        raise outage from None


def _mlflow_server_failure(error: BaseException) -> RadiofixError | None:
    """MLflow's client has one class for every error, so its text and code tell which."""
    if not type(error).__module__.startswith("mlflow."):
        return None
    text = str(error)
    if getattr(error, "error_code", "") in ("UNAUTHENTICATED", "PERMISSION_DENIED") or re.search("code 40[13] ", text):
        return InputError(
            "MLflow (RADIOFIX_MLFLOW_URL) refuses us. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or "
            "MLFLOW_TRACKING_TOKEN."
        )
    if "API request to" in text:
        return UnreachableError("MLflow (RADIOFIX_MLFLOW_URL) does not answer. Try again, or see its log.")
    return None


def _is_absent_file(error: BaseException) -> bool:
    response = getattr(error, "response", None)
    return isinstance(response, dict) and response.get("ResponseMetadata", {}).get("HTTPStatusCode") == 404


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
