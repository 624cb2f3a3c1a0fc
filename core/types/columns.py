"""The usual names of a survey's columns."""

import re
from typing import NamedTuple

MBD_ROLES = ("time", "anchor", "device", "rssi", "x", "y", "z")  # the fields of a .mbd line
UNTIMED_PERIOD_S = 5.0  # the spacing of scans in a file without times: the WiFi paper's
METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

# After each "|" come names that give the role only if no column has a name from before it.
_NAMES = {
    "time": "timestamp ts datetime unixtime epoch timestamps timeutc | time t times | date | recordedat createdat",
    "device": "device deviceid tag tagid phone phoneid | devicename phonetype phonemodel",
    "track": "track trackid walk walkid trajectory trajectoryid | | | pathid session sessionid",
    "scan": "scan scanid fingerprintid",
    "anchor": "anchor anchorid bssid mac macaddress ap apid beacon beaconid receiver receiverid sensor"
    " | | | address macaddr apmac gateway node scanner | uuid ssid name",
    "rssi": "rssi rss rssidbm dbm signal signalstrength | level",
    "x": "x xm posx xpos coordx xcoord positionx xposition xcoordinate locx locationx ecoord easting",
    "y": "y ym posy ypos coordy ycoord positiony yposition ycoordinate locy locationy ncoord northing",
    "z": "z zm posz zpos coordz zcoord positionz zposition zcoordinate locz locationz | | | height",
    "longitude": "longitude lon lng long",
    "latitude": "latitude lat",
    "floor": "floor floorid storey floornumber floorno floorlevel",
    "zone": "zone room | zoneid zonename roomid roomname | location place | label area",
    "user": "user userid username",
    "building": "building buildingid | buildingname",
    "age": "age | rssiage",
    "moved_east": "movedeast",
    "moved_north": "movednorth",
    # A magnetometer's values in particular look just like signal strengths.
    "ignored": "ax ay az gx gy gz mx my mz numvisibleaps unnamed0 index",
}
ROLES = tuple(_NAMES)
_RANKED = {
    name: (role, rank)
    for role, tiers in _NAMES.items()
    for rank, names in enumerate(tiers.split("|"))
    for name in names.split()
}
LAST_RESORT = 3  # the rank of names that as often mean something else
_UNIT = re.compile(rf"[\s_(\[]+({'|'.join([*METRES_PER, *PER_SECOND])}|dbm|utc|deg)[)\]]?$")
_OTHER_QUANTITY = re.compile(
    r"\b(acc|accel\w*|gyro?|gyroscope|mag|magn|magnet\w*|grav\w*|orient\w*|rot|rotation|quat\w*|pitch|roll|yaw|azimuth"
    r"|heading|bearing|angle|compass|temp|temperature|humidity|pressure|batt|battery|tx|txpower|noise|snr|offset|gain"
    r"|alt|altitude|elevation|depth|speed|accuracy|error|dist|distance)\b|^(mean|avg|average|median|min|max)$"
)
_ADDRESS = re.compile(r"(?i)[0-9a-f]{8}")  # whose letters may spell anything


class Naming(NamedTuple):
    role: str
    rank: int  # of two columns with one role, the lower rank has it
    unit: str | None


def naming(name: str) -> Naming | None:
    text = re.sub(r"(?i)^(time|timestamp)ms$", r"\1 ms", name.strip()).lower()
    unit = _UNIT.search(text)
    found = _RANKED.get(re.sub(r"[\W_]", "", text[: unit.start()] if unit else text))
    return Naming(*found, unit[1] if unit else None) if found else None


def role_of(name: str) -> str | None:
    """The role that a name gives away by itself."""
    found = naming(name)
    return found.role if found and found.rank < LAST_RESORT else None


def may_name_anchor(name: str) -> bool:
    """Whether a column of a wide table can hold signal strengths, as far as its name tells."""
    words = re.sub(r"[\W\d_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower()
    if found := naming(name):
        return found.role == "anchor" and found.rank >= LAST_RESORT  # an anchor may well be called "gateway"
    return bool(name and (_ADDRESS.search(name) or not _OTHER_QUANTITY.search(words)))
