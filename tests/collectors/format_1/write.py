"""Writes home.tar.xz: a Pi's home as commit 6c48e49 leaves it after a spell offline. Run it with that commit's code."""

import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from radiofix.collectors import clock
from radiofix.collectors.enrolment import Enrolment, save_orders
from radiofix.collectors.notebooks import Outbox
from radiofix.collectors.spool import Batch, Spool
from radiofix.fleet import Orders
from radiofix.scans import Scan, Truth
from radiofix.settings import Settings
from radiofix.storage import write_document
from radiofix.visits import Visit, Waypoint

BOOTED_S = 1_790_000_000.0

with tempfile.TemporaryDirectory() as folder:
    settings, clock.boot_id = Settings.load(home=folder), lambda: "old-boot"
    enrolment = Enrolment(
        url="http://127.0.0.1:3000", certificate_pem=None, site="lab", name="pi", fixed=False, token="TOKEN"
    )
    write_document(settings.folder("collector") / "enrolment.json", enrolment)
    save_orders(settings, enrolment, Orders(anchors=("a", "b")))
    with closing(Spool(enrolment.spool_path(settings))) as spool:
        spool.note_server_clock(clock.Mark(0.0, BOOTED_S, 0.02))
        spool.add("old-boot", [Batch(f"old-{n}", scans=[(10.0 + n, {"a": -60.0 - n, "b": -70.0})]) for n in range(3)])
        spool.add("old-boot", [Batch("old-3", readings=[(20.0, "tag", -55.0)])], [("dropped", 7)])
    waypoints = [Waypoint(BOOTED_S + n, Truth(zone="kitchen")) for n in (0, 5)]
    scans = [Scan(time=BOOTED_S + 1, rssi={"a": -50.0})]
    Outbox(enrolment.folder(settings)).add(Visit(id="visit-old", device="pi", waypoints=waypoints, scans=scans))
    with tarfile.open(Path(__file__).with_name("home.tar.xz"), "w:xz") as tar:
        tar.add(settings.home / "collector", "collector")
