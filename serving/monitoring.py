"""Prometheus metrics, and a log of one JSON object a line. Neither ever holds a token, a device or a position."""

import logging
import math
import os
import re
import time
from datetime import UTC, datetime
from functools import cache

import msgspec
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

METRICS_MEDIA = "text/plain; version=0.0.4"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_requests = Histogram(
    "radiofix_request_seconds", "Requests, by how long they took.", ["route", "status"], buckets=_SECONDS
)
_positions = Counter("radiofix_positions", "Positions worked out.", ["site"])
_champion = Gauge("radiofix_champion_version", "The version that is served.", ["site"], multiprocess_mode="mostrecent")

# Looking a series up costs more than updating it.
requests, positions, champion = cache(_requests.labels), cache(_positions.labels), _champion.labels
log = logging.getLogger("radiofix")


class RouteTraffic(msgspec.Struct):
    within: list[int]  # how many requests took at most each of `bounds_s`, and last how many there were
    failed: int = 0  # with a status from 500


class Traffic(msgspec.Struct):
    """Counts only rise. Two readings of one server give its rate and latency between them."""

    server: str
    time: float
    bounds_s: tuple[float, ...]
    routes: dict[str, RouteTraffic]


def metrics_text() -> bytes:
    return generate_latest(_of_all_workers())


def traffic(server: str) -> Traffic:
    routes: dict[str, RouteTraffic] = {}
    bounds_s = [*_SECONDS, math.inf]
    for sample in (sample for metric in _of_all_workers().collect() for sample in metric.samples):
        if sample.name == "radiofix_request_seconds_bucket":
            route = routes.setdefault(sample.labels["route"], RouteTraffic([0] * len(bounds_s)))
            bound_s, count = float(sample.labels["le"]), int(sample.value)
            route.within[bounds_s.index(bound_s)] += count
            route.failed += count * (bound_s == math.inf and int(sample.labels["status"]) >= 500)
    return Traffic(server, time.time(), _SECONDS, routes)


def _of_all_workers() -> CollectorRegistry:
    """BentoML gives them a folder to share their figures in."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return REGISTRY
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    return registry


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
        }
        line |= {"message": record.getMessage(), **getattr(record, "fields", {})}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        # A FIND3 client's token is in its path, and uvicorn logs the path of a websocket.
        return re.sub(r"/find3/+[\w-]+", "/find3/TOKEN", msgspec.json.encode(line, enc_hook=str).decode())


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    for name in ("", "bentoml"):
        logging.getLogger(name).handlers = [handler]
    for name in ("bentoml", "uvicorn.access"):  # with no handler in reach, uvicorn prepares no line for each request
        logging.getLogger(name).propagate = False
    log.setLevel(logging.INFO)
