"""The live map's frame times with many moving devices, against few in the same run. It needs `chromium` on PATH.

python benchmarks/console.py [DEVICES...]
"""

import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
from commands import run, started
from playwright.sync_api import Page, sync_playwright
from surveys import report

from radiofix import Client, DeviceScan
from radiofix.simulation.office import office_radio, office_walk

SITE = "office"
CROWDS = (10, 40, 1000)  # the first has radii and trails, and the second is the most that the map draws with names
SETTLE_S, MEASURE_S = 8, 15
FRAMES = """async ([seconds, panning]) => {
    const times = [await new Promise(requestAnimationFrame)];
    const surface = document.querySelector(".surface");
    surface.focus();
    while (times.at(-1) - times[0] < 1000 * seconds) {
        const keyCode = times.length % 10 < 5 ? 37 : 39;
        if (panning) surface.dispatchEvent(new KeyboardEvent("keydown", { keyCode, bubbles: true }));
        times.push(await new Promise(requestAnimationFrame));
    }
    return times;
}"""


@contextmanager
def walking(client: Client, route: list[DeviceScan], devices: int) -> Iterator[None]:
    """Each sends a scan a second, from its own place along one route."""
    stop, started_s = threading.Event(), time.monotonic()

    def walk() -> None:
        for second in count():
            if stop.wait(started_s + second - time.monotonic()):
                return
            places = (route[(second + 37 * device) % len(route)] for device in range(devices))
            client.send(SITE, [DeviceScan(device=f"cart-{n}", rssi=at.rssi) for n, at in enumerate(places)])

    (thread := threading.Thread(target=walk)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def frames(page: Page, panning: bool) -> dict[str, float]:
    """Frames come no faster than 60 a second, so the page's own work for each is given too."""
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def worked_s() -> float:
        return next(
            one["value"] for one in tools.send("Performance.getMetrics")["metrics"] if one["name"] == "TaskDuration"
        )

    before_s = worked_s()
    gaps_ms = np.diff(page.evaluate(FRAMES, [MEASURE_S, panning]))
    work_ms = 1000 * (worked_s() - before_s) / len(gaps_ms)
    tools.detach()
    return {"mean_ms": float(gaps_ms.mean()), "p95_ms": float(np.percentile(gaps_ms, 95)), "work_ms": work_ms}


def main(scratch: Path, crowds: list[int]) -> None:
    os.environ["RADIOFIX_HOME"] = str(scratch / "home")
    radio, random = office_radio(), np.random.default_rng(0)
    for walk in range(8):
        office_walk(radio, random, 200).write(scratch / "survey" / f"{walk}.csv")
    run("train", SITE, scratch / "survey", "--model", "wknn")
    token = run("token", "create", "--role", "admin")["token"]
    tour = office_walk(radio, random, 4000)
    route = [scan for scan, at in zip(tour.scans("cart"), tour.truth, strict=True) if at.floor == 0]  # all in view
    with started("serve") as (url, _), Client(url, token) as client, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(f"{url}/#/{SITE}/live")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        few: dict[bool, dict[str, float]] = {}
        for devices in sorted(crowds):
            with walking(client, route, devices):
                page.get_by_text(f"{devices:,} device").wait_for(timeout=120_000)
                page.wait_for_timeout(1000 * SETTLE_S)
                for panning in (False, True):
                    found = frames(page, panning)
                    base = few.setdefault(panning, found)
                    ratios = {name.replace("_ms", "_ratio"): found[name] / base[name] for name in found}
                    report("panning" if panning else "watching", devices=devices, **found, **ratios)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), [int(word) for word in sys.argv[1:]] or list(CROWDS))
