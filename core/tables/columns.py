"""The usual names of a survey's columns."""

import re
from functools import lru_cache
from typing import NamedTuple

MBD_ROLES = ("time", "anchor", "device", "rssi", "x", "y", "z")  # the fields of a .mbd line
UNTIMED_PERIOD_S = 5.0  # the spacing of scans in a file without times: the WiFi paper's
METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

# After each "|" come names that give the role only if no column has a name from before it.
_NAMES = {
    "time": "timestamp ts datetime unixtime epoch timestamps timeutc | time t times | date"
    " | recordedat createdat observedat seenat firstseen stamp",
    "device": "device deviceid tag tagid phone phoneid | devicename phonetype phonemodel tagname tagmac devicemac",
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
    "zone": "zone room | zoneid zonename roomid roomname | location place"
    " | label area locationstatus locationname locationid locationlabel roomlabel placename",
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
_NO_POSITION = re.compile(rf"{_OTHER_QUANTITY.pattern}|\b(vel|velocity|twist|linear|angular|imu|cov\w*|std|size)\b")
_NESTED = ("x", "y", "z", "longitude", "latitude", "floor", "zone", "building", "time")
# Usual names with a word before or after them, such as CurrentLatitude, gt_x or wall_time.
_WHOSE = "current|gps|gnss|true|gt|groundtruth|ref|reference|robot|device|user|phone|tag"
_WHERE = "pose|pos|position|loc|location|coords?|coordinates?|point|geo"
_QUALIFIED = {
    "longitude": re.compile(rf"({_WHOSE}|{_WHERE})?(longitude|lon|lng)(degrees|deg|dd|wgs84)?"),
    "latitude": re.compile(rf"({_WHOSE}|{_WHERE})?(latitude|lat)(degrees|deg|dd|wgs84)?"),
    **{axis: re.compile(rf"(pose|true|gt|groundtruth|ref){axis}|{axis}(true|gt|ref)") for axis in "xyz"},
    "time": re.compile(r"[a-z]*timestamp|(wall|unix|epoch|system|utc|local|gps|ros|log|capture|event)(date)?time"),
}
_ADDRESS = re.compile(r"(?i)[0-9a-f]{8}")  # whose letters may spell anything


class Naming(NamedTuple):
    role: str
    rank: int  # of two columns with one role, the lower rank has it
    unit: str | None


@lru_cache(maxsize=1 << 15)
def naming(name: str) -> Naming | None:
    if "[]" in name:  # a field of the items of a list
        return None
    text = re.sub(r"(?i)^(time|timestamp)ms$", r"\1 ms", name.strip()).lower().replace("°", " deg")
    suffix = _UNIT.search(text)
    unit, letters = suffix[1] if suffix else None, re.sub(r"[\W_]", "", text[: suffix.start()] if suffix else text)
    if found := _RANKED.get(letters):
        return Naming(*found, unit)
    for role, pattern in _QUALIFIED.items():
        if pattern.fullmatch(letters):
            return Naming(role, LAST_RESORT if role == "time" else 1, unit)
    parent, _, leaf = name.rpartition(".")  # as in pose.position.x
    inner = naming(leaf) if parent and not _NO_POSITION.search(_words(parent)) else None
    return inner._replace(rank=inner.rank + 1) if inner and inner.role in _NESTED and inner.rank < 2 else None


def is_position_name(name: str) -> bool:
    return re.fullmatch(rf"({_WHOSE})?({_WHERE}|xyz?|truth)m?", re.sub(r"[\W_]", "", name).lower()) is not None


def role_of(name: str) -> str | None:
    """The role that a name gives away by itself."""
    found = naming(name)
    return found.role if found and found.rank < LAST_RESORT else None


def may_name_anchor(name: str) -> bool:
    """Whether a column of a wide table can hold signal strengths, as far as its name tells."""
    if found := naming(name):
        return found.role == "anchor" and found.rank >= LAST_RESORT  # an anchor may well be called "gateway"
    return bool(name and (_ADDRESS.search(name) or not _OTHER_QUANTITY.search(_words(name))))


def _words(name: str) -> str:
    return re.sub(r"[\W\d_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower()
