"""The switches that stop each framework from reporting to its makers."""

import os

NO_TELEMETRY = {
    "BENTOML_DO_NOT_TRACK": "true",
    "DO_NOT_TRACK": "true",  # Prefect's client
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def silence_telemetry() -> None:
    """Call before importing a framework. Child processes inherit it."""
    os.environ.update(NO_TELEMETRY)
