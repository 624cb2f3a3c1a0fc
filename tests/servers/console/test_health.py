"""Health, with a real collector."""

import re
import subprocess
import sys

from playwright.sync_api import expect

from radiofix.simulation.bluez import Advert, StandInBlueZ

TAG, LOST_TAG = "c0:00:00:00:00:01", "c0:00:00:00:00:02"


def test_a_collector_whose_radio_goes_quiet_is_not_shown_as_healthy(console, site, home, platform, network, program):
    program("dbus-daemon")
    for tag, device in ((TAG, "trolley"), (LOST_TAG, "bed")):
        site("POST", "tags", {"id": tag, "device": device})
    home.run("enrol", platform.urls["api"], site("POST", "invitations", {"name": "door", "fixed": True})["code"])
    tab = console(site, "health", through=network.url)
    row = tab.get_by_role("row", name="door")
    expect(row).to_contain_text("not started")
    with StandInBlueZ() as radio:
        command = [sys.executable, "-m", "radiofix", "collect", "--radio", "ble"]
        with subprocess.Popen(command, env=home.environment | {"DBUS_SYSTEM_BUS_ADDRESS": radio.address}) as collector:
            try:
                tab.until(lambda: radio.advertise([Advert(TAG, -60)]) or "online" in row.inner_text())
                expect(tab.locator(".warning", has_text="never been heard").get_by_role("listitem")).to_have_text(
                    [f"bed {LOST_TAG}"]
                )
                network.flowing.clear()
                tab.until(lambda: tab.skip(180) or "unknown" in row.inner_text())
                expect(row).to_contain_text(re.compile(r"\d min ago"))
                tab.sees("Not up to date since")
                network.flowing.set()
                expect(row).to_contain_text("has problems")  # nothing has been advertised since it was online
                tab.sees("door: ")
            finally:
                collector.terminate()
