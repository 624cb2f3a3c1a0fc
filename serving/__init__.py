"""The HTTP API, served by BentoML."""

from radiofix.runtime.telemetry import silence_telemetry

silence_telemetry()
