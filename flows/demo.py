"""`radiofix demo`: a simulated office goes through the whole loop, by the same commands that a user would type."""

import math
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import httpx
import msgspec
import numpy as np
import typer

from radiofix.cli.output import AsJson, say, show
from radiofix.client import Client
from radiofix.errors import RadiofixError
from radiofix.progress import note
from radiofix.runtime.ports import claim_port
from radiofix.settings import Settings
from radiofix.simulation.office import FLOORS, office_radio, office_walk
from radiofix.simulation.office_day import office_day, office_zones
from radiofix.simulation.office_plan import MARGIN_M, METRES_PER_PX, office_plan_png
from radiofix.simulation.radio import SimulatedRadio
from radiofix.simulation.recording import Recording
from radiofix.store.sites import Site, create_site
from radiofix.types.scans import DeviceScan
from radiofix.types.whereabouts.local_times import duration

SITE, DEVICE = "demo", "walker"
CROWD = (DEVICE, "cart-1", "cart-2", "cleaner", "laptop", "robot", "trolley", "visitor")
TYPES = {"cart-1": "cart", "cart-2": "cart", "trolley": "cart", "robot": "robot", "laptop": "laptop"}
PUMPS, FLAT_PUMP = (11, 14, 15), 12  # by number; they are mostly parked, and the battery of one has gone flat
SURVEY_WALKS, WALK_S, PAST_S = 30, 180, 2400
QUICK = ["--model", "tcn", "--set", "epochs=20", "--set", "kernels=64"]  # about ten seconds of training
RADIOFIX = [sys.executable, "-m", "radiofix"]


class Walked(msgspec.Struct):
    n: int
    mean_m: float
    floor_accuracy: float
    first_position_s: float
    simulated: bool = True


def demo(
    stay: Annotated[
        bool | None, typer.Option("--stay/--exit", help="Go on to the console, until Ctrl-C.  [default: on a terminal]")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the console in the browser, unless with --json.")] = True,
    as_json: AsJson = False,
) -> None:
    """Survey a simulated office, train, serve, and end on the live map. Nothing is left behind."""
    started_s = time.monotonic()
    stay = sys.stdin.isatty() and not as_json if stay is None else stay
    radio, random = office_radio(), np.random.default_rng(0)
    for stop in (signal.SIGINT, signal.SIGTERM):  # a shell script's background job starts with the first ignored
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="radiofix-demo-") as scratch:
        _keep_to(home := Path(scratch) / "home")
        note(f"Surveying a simulated office: two floors, {len(radio.anchors)} WiFi and BLE anchors.")
        for walk in range(SURVEY_WALKS):
            office_walk(radio, random, WALK_S).write(Path(scratch) / "survey" / f"walk-{walk}.csv")
        create_site(Settings.load(), Site(name=SITE, zones=tuple(office_zones())))
        note("Starting the API, MLflow and Prefect.")
        with _up() as urls:
            note(_run("train", SITE, str(Path(scratch) / "survey"), *QUICK)["reason"])
            token = _run("token", "create", "--role", "admin", "--name", "demo")["token"]
            with Client(urls["api"], token) as client:
                while client.locate(SITE, []).model is None:
                    time.sleep(0.1)
                walked = _follow(client, office_walk(radio, random, WALK_S), started_s, as_json)
                summary = f"Simulated walk of {walked.n} scans: mean error {walked.mean_m:.2f} m"
                show(walked, f"{summary}, {walked.floor_accuracy:.0%} on the right floor.", as_json)
                pumps = _add_pumps(client, radio, random)
                _ask_about_pumps(client, as_json)
                if stay:
                    password = (home / "password").read_text()
                    note(f"MLflow: {urls['mlflow']}  Prefect: {urls['prefect']}  Sign in as radiofix:{password}")
                    curl = f"curl -H 'Authorization: Bearer {token}' {urls['api']}/v1/sites/{SITE}/devices"
                    note(f"The simulated devices walk until Ctrl-C. Try:\n  {curl}")
                    for command in (f"where {SITE} 'pump {FLAT_PUMP}'", f"report {SITE} --out report.html"):
                        note(f"  RADIOFIX_HOME={shlex.quote(str(home))} radiofix {command}")
                    _open_console(urls["api"], token, browser and not as_json)
                    _walk_on(client, radio, random, pumps)


def _keep_to(home: Path) -> None:
    """The settings of a real installation would have the demo write to its database and storage."""
    for name in Settings.__struct_fields__:
        if not name.endswith("_port"):
            os.environ.pop(f"RADIOFIX_{name.upper()}", None)
    os.environ["RADIOFIX_HOME"] = str(home)


def _open_console(url: str, token: str, browser: bool) -> None:
    """With a plan on each floor, and a challenger on its way for the models page."""
    with httpx.Client(base_url=f"{url}/v1", headers={"authorization": f"Bearer {token}"}, timeout=60) as api:
        placement = {"metres_per_px": METRES_PER_PX, "x": -MARGIN_M, "y": -MARGIN_M}
        for floor in range(FLOORS):
            api.put(f"sites/{SITE}/plans/{floor}/picture", content=office_plan_png()).raise_for_status()
            api.put(f"sites/{SITE}/plans/{floor}", json=placement).raise_for_status()
        api.post(f"sites/{SITE}/jobs", json={"kind": "train", "model": "wknn", "promote": False}).raise_for_status()

        def link() -> str:
            return str(api.post("links", json={"url": f"{url}/#/{SITE}/live"}).raise_for_status().json()["url"])

        # With no display, Python would start a text browser in this terminal.
        if browser and (sys.platform == "darwin" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}):
            webbrowser.open(link())
        note(f"The console takes that token, or this link, once and within ten minutes:\n  {link()}")


def _add_pumps(client: Client, radio: SimulatedRadio, random: np.random.Generator) -> list[list[DeviceScan]]:
    """Name the devices, and give each pump a past. Gives the scans that the working ones have yet to send."""
    for device, kind in TYPES.items():
        client.set_device(SITE, device, name=device.replace("-", " ").capitalize(), type=kind)
    to_come = []
    for number in (*PUMPS, FLAT_PUMP):
        device, ago_s = f"tag-{number}", 2 * 3600 if number == FLAT_PUMP else 0
        client.set_device(SITE, device, name=f"Pump {number}", type="pump", labels={"owner": "ICU"})
        scans = office_day(radio, random, 3 * PAST_S, 1.0).scans(device, time.time() - ago_s - PAST_S)
        client.send(SITE, scans[:PAST_S])
        if not ago_s:
            to_come.append(scans[PAST_S:])
    return to_come


def _ask_about_pumps(client: Client, quiet: bool) -> None:
    flat = client.device(SITE, f"tag-{FLAT_PUMP}")
    if quiet or flat.last_fix is None or not flat.last_fix.zones:
        return
    fix, ward, room = flat.last_fix, flat.last_fix.zones[0], flat.last_fix.zones[-1]
    names = ", ".join(str(pump.name) for pump in client.devices(SITE, type="pump", zone=ward))
    say(f"Which pumps are in {ward}? {names}.")
    say(f"Where was {flat.name} last? In {room}, {duration(time.time() - fix.time)} ago.")
    for _ in range(100):  # stays follow the scans by a moment
        stays = client.stays(SITE, device=flat.device, zone=room)
        if stays and stays[-1].start + stays[-1].duration_s > fix.time - 10:
            return say(f"How long had it been there? {duration(stays[-1].duration_s)}.")
        time.sleep(0.1)


def _walk_on(client: Client, radio: SimulatedRadio, random: np.random.Generator, pumps: list[list[DeviceScan]]) -> None:
    parked = cycle(zip(*pumps, strict=True))
    while True:
        for scans in zip(*(office_walk(radio, random, 1800).scans(device) for device in CROWD), strict=True):
            client.send(SITE, [msgspec.structs.replace(scan, time=None) for scan in (*scans, *next(parked))])
            time.sleep(1)


def _follow(client: Client, walk: Recording, started_s: float, quiet: bool) -> Walked:
    """Replay a walk that the model has never seen, a scan a request."""
    errors_m, right_floor, first_position_s = [], [], 0.0
    for index, (scan, truth) in enumerate(zip(walk.scans(DEVICE, time.time() - WALK_S), walk.truth, strict=True)):
        [at] = client.send(SITE, [scan]).positions
        first_position_s = first_position_s or time.monotonic() - started_s
        errors_m.append(math.dist(np.array([at.x, at.y, at.z], float), np.array([truth.x, truth.y, truth.z], float)))
        right_floor.append(at.floor == truth.floor)
        if index % 15 == 0 and not quiet:
            place = f"({at.x:4.1f}, {at.y:4.1f}) ±{at.radius_m:.1f} m  {at.zone or '':11}"
            say(f"{index:4} s  {place} {errors_m[-1]:.1f} m off")
    return Walked(len(errors_m), fmean(errors_m), fmean(right_floor), first_position_s)


def _run(*arguments: str) -> dict[str, Any]:
    done = subprocess.run([*RADIOFIX, *arguments, "--json"], stdout=subprocess.PIPE)
    if done.returncode:
        raise RadiofixError(f"`radiofix {arguments[0]}` failed, so the demo stops.")
    return msgspec.json.decode(done.stdout)


@contextmanager
def _up() -> Iterator[dict[str, str]]:
    port = claim_port("127.0.0.1", 3000, or_any=True)
    command = [*RADIOFIX, "up", "--host=127.0.0.1", f"--port={port}", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as servers:
        try:
            assert servers.stdout
            urls = msgspec.json.decode(servers.stdout.readline() or b"{}")
            if "api" not in urls:
                raise RadiofixError("`radiofix up` failed, so the demo stops.")
            yield urls
        finally:
            servers.terminate()
            servers.wait()
