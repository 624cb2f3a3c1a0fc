"""The one spelling of a tag's id, whichever receiver names it."""

import re

from radiofix.types.scans import anchor_id

_RADIO = re.compile(r"^(wifi|bluetooth|ble)-")  # FIND3 puts it before an address
_IBEACON = re.compile(
    r"ibeacon:([\da-f]{8})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{12})[-:_](\d{1,5})[-:_](\d{1,5})"
)
# ESPresense prints the fifth byte of an Eddystone namespace twice, which makes eleven bytes of its ten.
_EDDYSTONE = re.compile(r"eddy(?:stone)?:([\da-f]{8}([\da-f]{2}))\2?([\da-f]{10})[-:_]([\da-f]{12})")
# ESPresense puts the maker, or `known`, before the address of a tag that it recognises.
_MAKERS = "known dexa flora garmin itag itrack meater mifit mitherm nut samsung sonos tile trackr tractive vanmoof"
_MAKER = re.compile(rf"^({'|'.join(_MAKERS.split())}):(?=[\da-f]{{2}}([:-]?[\da-f]{{2}}){{5}}$)")


def tag_id(text: str) -> str:
    """An address with colons, `ibeacon:UUID:MAJOR:MINOR`, `eddystone:NAMESPACE:INSTANCE`, or an alias in lower case."""
    text = _RADIO.sub("", text.strip().lower())
    if found := _IBEACON.fullmatch(text):
        *uuid, major, minor = found.groups()
        return f"ibeacon:{'-'.join(uuid)}:{int(major)}:{int(minor)}"
    if found := _EDDYSTONE.fullmatch(text):
        return f"eddystone:{found[1]}{found[3]}:{found[4]}"
    return anchor_id(_MAKER.sub("", text))


def is_secret(tag: str) -> bool:
    """ESPresense names a phone that has no alias by its identity resolving key, with which anyone could follow it."""
    return tag_id(tag).startswith("irk:")
