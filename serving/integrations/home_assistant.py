"""A site's MQTT topics, and the discovery messages that make each device a sensor in Home Assistant."""

import hashlib
import re

import msgspec

from radiofix.store.sites import Site

STATUS = "homeassistant/status"
CONFIGS = "homeassistant/sensor/+/config"
AWAY, NO_ZONE = "not_home", "home"  # Home Assistant's own words for gone, and for here but in no zone


def site_topic(site: Site, leaf: str) -> str:
    return f"radiofix/{site.name}/{leaf}"


def device_topic(site: Site, device: str, leaf: str) -> str:
    return site_topic(site, f"devices/{_slug(device)}/{leaf}")


def config_topic(site: Site, device: str) -> str:
    return CONFIGS.replace("+", _sensor_id(site, device))


def sensor_config(site: Site, device: str) -> bytes:
    return msgspec.json.encode(
        {
            "name": "Room",
            "unique_id": _sensor_id(site, device),
            "state_topic": device_topic(site, device, "zone"),
            "json_attributes_topic": device_topic(site, device, "position"),
            "availability_topic": site_topic(site, "status"),
            "expire_after": round(2 * site.stale_after_s + 60),  # a silent device turns AWAY first
            "device": {"identifiers": [_sensor_id(site, device)], "name": device, "manufacturer": "radiofix"},
        }
    )


def is_own_config(site: Site, payload: bytes | bytearray) -> bool:
    return msgspec.json.encode(site_topic(site, "status")) in payload


def _sensor_id(site: Site, device: str) -> str:
    return f"radiofix_{_slug(f'{site.name}/{device}')}"


def _slug(name: str) -> str:
    """Only such characters as an id may have. A name that loses any gets a digest, so that no two share a slug."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
