"""The spellings are those of ESPresense's BleFingerprint.cpp and FIND3's server.go."""

import pytest

from radiofix.types.brokers import Broker, parse_broker, without_password
from radiofix.types.signals.tags import tag_id

UUID = "e5ca1ade-f007-ba11-0000-000000000000"


@pytest.mark.parametrize(
    ("ours", "others"),
    [
        (f"ibeacon:{UUID}:1:2", [f"iBeacon:{UUID}-1-2", f"iBeacon:{UUID.upper().replace('-', '')}_01_2"]),
        (
            "eddystone:00010203040506070809:0a0b0c0d0e0f",
            ["eddy:0001020304040506070809-0a0b0c0d0e0f", "eddy:00010203040506070809-0a0b0c0d0e0f"],
        ),
        ("eddystone:00010203040406070809:0a0b0c0d0e0f", ["eddy:0001020304040406070809-0a0b0c0d0e0f"]),
        (
            "e7:8f:13:56:24:ce",
            [
                "e78f135624ce",
                "tile:e78f135624ce",
                "known:e78f135624ce",
                "miTherm:e78f135624ce",
                "wifi-E7:8F:13:56:24:CE",
            ],
        ),
        ("phone:ann", ["Phone:Ann "]),
        ("tile:keys", []),
    ],
)
def test_a_tag_has_one_id_however_it_is_spelled(ours, others):
    assert {tag_id(one) for one in (ours, *others)} == {ours}


@pytest.mark.parametrize("password", ["p@ss#w/rd?:", "p%40ss%23w%2Frd%3F:"])
def test_a_brokers_password_may_hold_any_sign_and_is_never_shown(password):
    url = f"mqtts://ann@home:{password}@broker.local"
    assert parse_broker(url) == Broker("broker.local", 8883, True, "ann@home", "p@ss#w/rd?:")
    assert without_password(url) == "mqtts://ann@home:***@broker.local"
    for mistyped in (f"{url}:99999", f"{url}/path", url.replace("mqtts", "http")):
        with pytest.raises(ValueError, match="USER:PASSWORD@HOST") as refusal:
            parse_broker(mistyped)
        assert password not in str(refusal.value)
