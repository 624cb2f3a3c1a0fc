"""The BentoML service."""

import gc
import sys
from pathlib import Path
from typing import Any

import bentoml

from radiofix.serving.http.app import Api
from radiofix.serving.http.connections import join_writes
from radiofix.serving.monitoring import log_as_json
from radiofix.serving.registries import FolderRegistry, MlflowRegistry
from radiofix.serving.state import Worker
from radiofix.settings import Settings


def build_service(name: str, bundle: Path | None = None) -> Any:
    """The service of every site in the registry or, in a packaged Bento, of the models in `bundle`."""
    settings = Settings.load()

    def start() -> Worker:
        log_as_json()
        join_writes()
        worker = Worker(settings, FolderRegistry(bundle) if bundle else MlflowRegistry(settings))
        gc.freeze()  # or each full collection walks the frameworks' million objects, while requests wait
        gc.set_threshold(10_000)  # more than a usual request makes, so its objects are gone before any is walked
        sys.setswitchinterval(0.0005)  # a thread that is back from the model or the disk gets to go on sooner
        return worker

    class ApiFirst(bentoml.Service):
        """Puts the API outside BentoML's own middleware, whose timer and trace cost nearly as much as the model."""

        def to_asgi(self, is_main: bool = True) -> Api:
            return Api(super().to_asgi(is_main), start)

    @bentoml.service(
        name=name,
        service_class=ApiFirst,
        workers=settings.workers,
        http={"host": settings.host, "port": settings.port},
        metrics={"enabled": False},
        logging={"access": {"enabled": False}},
    )
    class Radiofix:
        """Indoor positions from WiFi and Bluetooth signal strengths."""

    return Radiofix
