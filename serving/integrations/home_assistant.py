"""A site's MQTT topics, and the discovery messages that make each device a sensor and a tracker in Home Assistant."""

import hashlib
import re

import msgspec

from radiofix.types.scans import Position
from radiofix.types.sites import Site

STATUS = "homeassistant/status"
COMPONENTS = ("sensor", "device_tracker")
CONFIGS = [f"homeassistant/{component}/+/config" for component in COMPONENTS]
AWAY, NO_ZONE = "not_home", "home"  # Home Assistant's own words for gone, and for here but in no zone


def site_topic(site: Site, leaf: str) -> str:
    return f"radiofix/{site.name}/{leaf}"


def device_topic(site: Site, device: str, leaf: str) -> str:
    return site_topic(site, f"devices/{_slug(device)}/{leaf}")


def config_topic(site: Site, device: str, component: str) -> str:
    return f"homeassistant/{component}/{_object_id(site, device)}/config"


def config(site: Site, device: str, name: str, component: str) -> bytes:
    """The sensor's state is the room. The tracker's is home or away, which is what a person there is given."""
    common = {
        "unique_id": _object_id(site, device),
        "availability_topic": site_topic(site, "status"),
        "device": {"identifiers": [_object_id(site, device)], "name": name, "manufacturer": "radiofix"},
    }
    sensor = {
        "name": "Room",
        "state_topic": device_topic(site, device, "zone"),
        "json_attributes_topic": device_topic(site, device, "position"),
        "expire_after": round(2 * site.stale_after_s + 60),  # a silent device turns AWAY first
    }
    # Up to 2026 Home Assistant reads a tracker's state topic. From 2027 it reads the attribute `in_zones` alone.
    tracker = {
        "name": "Presence",
        "source_type": "bluetooth_le",
        "state_topic": device_topic(site, device, "presence"),
        "json_attributes_topic": device_topic(site, device, "in_zones"),
    }
    return msgspec.json.encode(common | (sensor if component == "sensor" else tracker))


def zone_state(position: Position, zone: str | None) -> str:
    if position.status == "stale":
        return AWAY
    return zone or (NO_ZONE if position.status in ("ok", "no_model") else AWAY)


def state_messages(position: Position, state: str) -> dict[str, bytes]:
    """By the last part of their topics. The tracker gets no latitude, which would take the place of `in_zones`."""
    home = state != AWAY
    return {
        "position": msgspec.json.encode(position),
        "zone": state.encode(),
        "presence": (NO_ZONE if home else AWAY).encode(),
        "in_zones": msgspec.json.encode({"in_zones": ["zone.home"] if home else []}),
    }


def is_own_config(site: Site, payload: bytes | bytearray) -> bool:
    return msgspec.json.encode(site_topic(site, "status")) in payload


def _object_id(site: Site, device: str) -> str:
    return f"radiofix_{_slug(f'{site.name}/{device}')}"


def _slug(name: str) -> str:
    """Only such characters as an id may have. A name that loses any gets a digest, so that no two share a slug."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
