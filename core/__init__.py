"""Indoor positions from WiFi and Bluetooth signal strengths."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from radiofix.client import AsyncClient, Client
    from radiofix.errors import ApiError, InputError, NotFoundError, RadiofixError, RefusedError, UnreachableError
    from radiofix.types.scans import DevicePosition, DeviceScan, Position, Reading, Scan, Truth
    from radiofix.types.whereabouts.devices import Device, Gone
    from radiofix.types.whereabouts.events import Stay, ZoneEvent

__version__ = "0.1.0"
__all__ = [
    "ApiError",
    "AsyncClient",
    "Client",
    "Device",
    "DevicePosition",
    "DeviceScan",
    "Gone",
    "InputError",
    "NotFoundError",
    "Position",
    "RadiofixError",
    "Reading",
    "RefusedError",
    "Scan",
    "Stay",
    "Truth",
    "UnreachableError",
    "ZoneEvent",
]
_MODULES = {
    **dict.fromkeys(["AsyncClient", "Client"], "client"),
    **dict.fromkeys(["ApiError", "InputError", "NotFoundError", "RadiofixError", "RefusedError"], "errors"),
    **dict.fromkeys(["DevicePosition", "DeviceScan", "Position", "Reading", "Scan", "Truth"], "types.scans"),
    **dict.fromkeys(["Device", "Gone"], "types.whereabouts.devices"),
    **dict.fromkeys(["Stay", "ZoneEvent"], "types.whereabouts.events"),
    "UnreachableError": "errors",
}


def __getattr__(name: str) -> object:
    # Exports load on first use, so that the command line starts without httpx.
    if name not in _MODULES:
        raise AttributeError(f"module 'radiofix' has no attribute {name!r}")
    return getattr(import_module(f"radiofix.{_MODULES[name]}"), name)
