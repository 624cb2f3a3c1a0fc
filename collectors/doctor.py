"""Whether this machine can collect, and what to do if not."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Literal

from msgspec import Struct

from radiofix.collectors.collecting import nothing_wanted, wanted_by
from radiofix.collectors.radios import HeardAdvert, Radios, Sweep, Use
from radiofix.collectors.radios.adverts import Sender
from radiofix.collectors.upload.clock import uptime_s
from radiofix.collectors.upload.enrolment import Enrolment, load_enrolment, load_orders
from radiofix.collectors.upload.spool import DEFAULT_CAP_MB, backlog_of
from radiofix.collectors.upload.uplink import timed
from radiofix.errors import ApiError, RadiofixError, UnreachableError
from radiofix.settings import Settings
from radiofix.types.collectors import Orders

CLOCK_SLACK_S = 2.0
SLOW_PER_S = 0.5  # an anchor or tag heard less often makes positions lag
NEAREST = 5
PASSING = "passing "  # before an address that changes, which is counted and never shown
BURST_S = 0.3  # BlueZ reports one advert and its scan response as several changes
_DUPLICATE_FILTER = (
    "No Bluetooth sender at all is heard more than once in a few seconds, so the adapter is probably filtering out "
    "repeats. Linux turns that filter off for Broadcom and Intel chips only, and not for Realtek USB adapters. Use the "
    "Pi's own radio (--adapter hci0) or another adapter. If you already do, set the beacons to advertise more often."
)


class Diagnosis(Struct):
    name: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def check_up(
    settings: Settings, use: Use, adapter: str | None, interface: str | None, listen_s: float
) -> list[Diagnosis]:
    checks, enrolment, wanted = [], None, {}
    try:
        enrolment = load_enrolment(settings)
    except (RadiofixError, OSError) as error:
        checks.append(Diagnosis("enrolment", "failed", str(error)))
    if enrolment:
        kind = "fixed" if enrolment.fixed else "carried"
        checks.append(Diagnosis("enrolment", "ok", f"{enrolment.name}, {kind}, in the site {enrolment.site}."))
        orders, found = _check_server(enrolment, load_orders(settings, enrolment))
        checks += [*found, _check_spool(settings, enrolment)]
        wanted, use = wanted_by(enrolment, orders), use.on(enrolment.fixed)

    def identify(sender: Sender) -> str | None:
        return sender.among(wanted) or sender.steady_id or PASSING + sender.address

    with Radios.choose(use, identify, adapter, interface) as radios:
        radios.wait_until_tried()
        working = len(radios.problems) < len(radios.radios)
        if working:
            time.sleep(listen_s)
        for radio in radios.radios:
            result: Literal["warning", "failed"] = "warning" if working else "failed"
            detail = radio.problem or f"It is there, this user may use it, and it scans. {radio.remark}".strip()
            checks.append(Diagnosis(radio.name.lower(), result if radio.problem else "ok", detail))
        if working:
            checks += _check_readings(radios.take(), listen_s, wanted, enrolment)
    return checks


def _check_server(enrolment: Enrolment, orders: Orders) -> tuple[Orders, list[Diagnosis]]:
    try:
        with enrolment.client(10) as client:
            orders, mark = timed(lambda: client.orders(enrolment.site))
    except ApiError as error:
        refused = Diagnosis("server", "failed", f"{error} Enrol again, with a code from `radiofix invite`.")
        return orders, [refused]
    except UnreachableError as error:
        if wanted_by(enrolment, orders):
            return orders, [Diagnosis("server", "warning", f"{error} Until it answers, data waits in the spool.")]
        return orders, [Diagnosis("server", "failed", f"{error} Without it, there is no list of what to listen for.")]
    ahead_s = time.time() - uptime_s() - mark.epoch_s
    clock = Diagnosis("clock", "ok", f"{ahead_s:+,.2f} s from the server's.")
    if abs(ahead_s) > CLOCK_SLACK_S:
        clock.result = "warning"
        clock.detail += (
            " Uploads are corrected for it, but a restart while offline needs NTP: `timedatectl set-ntp on`."
        )
    pinned = ", with the pinned certificate" if enrolment.certificate_pem else ""
    return orders, [Diagnosis("server", "ok", f"{enrolment.url} answers{pinned}."), clock]


def _check_spool(settings: Settings, enrolment: Enrolment) -> Diagnosis:
    path = enrolment.spool_path(settings)
    free_mb = shutil.disk_usage(path.parent).free / 1e6
    try:
        detail = f"{backlog_of(path):,} items wait, and {free_mb:,.0f} MB are free."
    except RadiofixError as error:
        return Diagnosis("spool", "warning", str(error))
    if free_mb < DEFAULT_CAP_MB:
        return Diagnosis("spool", "failed" if free_mb < 1 else "warning", f"{detail} Free some space in {path.parent}.")
    return Diagnosis("spool", "ok", detail)


def _check_readings(
    events: list[HeardAdvert | Sweep], listen_s: float, wanted: dict[str, str], enrolment: Enrolment | None
) -> Iterator[Diagnosis]:
    readings = [pair for one in events for pair in ([one[1:]] if isinstance(one, HeardAdvert) else one.rssi.items())]
    if not readings:
        remedy = "Bring a beacon near, take the Pi out of any metal case, and try `sudo systemctl restart bluetooth`."
        yield Diagnosis("readings", "failed", f"Nothing was heard in {listen_s:g} s. {remedy}")
        return
    strongest = dict(sorted((pair for pair in readings if not pair[0].startswith(PASSING)), key=lambda pair: pair[1]))
    nearest = sorted(strongest.items(), key=lambda pair: -pair[1])[:NEAREST]
    named = ", ".join(f"{sender} ({rssi_dbm:.0f} dBm)" for sender, rssi_dbm in nearest) or "none with a steady id"
    yield Diagnosis("readings", "ok", f"{len(readings) / listen_s:.1f} a second. Nearest: {named}.")
    rates = _advert_rates(events, listen_s)
    filtered = bool(rates) and max(rates.values()) < SLOW_PER_S
    if filtered:
        yield Diagnosis("adapter", "warning", _DUPLICATE_FILTER)
    if enrolment:
        kind = "tags" if enrolment.fixed else "anchors"
        heard = {sender for sender, _ in readings} & wanted.keys()
        own_rates = [rate for sender, rate in rates.items() if sender in wanted]
        detail = f"{len(heard)} of the site's {len(wanted)} are heard."
        if not wanted:
            yield Diagnosis(kind, "warning", f"None yet. {nothing_wanted(enrolment)}")
        elif not heard:
            yield Diagnosis(kind, "warning", f"{detail} Bring one near.")
        elif own_rates and median(own_rates) < SLOW_PER_S and not filtered:
            yield Diagnosis(kind, "warning", f"{detail} They are slow: set them to advertise twice a second or more.")
        else:
            yield Diagnosis(kind, "ok", detail)


def _advert_rates(events: list[HeardAdvert | Sweep], listen_s: float) -> dict[str, float]:
    """How many times a second each Bluetooth sender is heard, with each burst counted once."""
    times_s: dict[str, list[float]] = defaultdict(list)
    for event in events:
        if isinstance(event, HeardAdvert) and not (
            times_s[event.id] and event.uptime_s - times_s[event.id][-1] < BURST_S
        ):
            times_s[event.id].append(event.uptime_s)
    return {sender: len(at_s) / listen_s for sender, at_s in times_s.items()}
