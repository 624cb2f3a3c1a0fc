"""Codes that enrol a collector. Each carries the fingerprint of the server's certificate."""

import time

import msgspec

from radiofix.client.pinning import new_code
from radiofix.db.connections import opened
from radiofix.serving.launch.servers import announced_url
from radiofix.settings import Settings
from radiofix.store.access.collectors import add_invitation
from radiofix.types.scans import usable_name


class Invitation(msgspec.Struct):
    code: str
    url: str | None  # the server's address, as far as it knows
    expires: float


def issue_invitation(settings: Settings, site: str, name: str | None, fixed: bool, minutes: float) -> Invitation:
    from radiofix.serving.launch.certificates import certificate_files  # slow to import, for a command

    code, expires_s = new_code(certificate_files(settings)[0].read_text()), time.time() + 60 * minutes
    with opened(settings) as database:
        add_invitation(database, code.secret, site, None if name is None else usable_name(name), fixed, expires_s)
    return Invitation(str(code), announced_url(settings), expires_s)
