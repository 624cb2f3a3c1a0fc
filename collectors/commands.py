"""The commands that run on a Pi."""

import logging
import signal
import socket
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.output import AsJson, show, table
from radiofix.collectors.collecting import Collector
from radiofix.collectors.doctor import check_up
from radiofix.collectors.playback import Playback
from radiofix.collectors.radios import Radios, Use
from radiofix.collectors.upload.enrolment import load_enrolment, redeem_code
from radiofix.collectors.upload.spool import DEFAULT_CAP_MB, Spool, backlog_of
from radiofix.settings import Settings

FAREWELL_S = 5.0  # how long the last upload may take
log = logging.getLogger("radiofix")

RadioChoice = Annotated[Use, typer.Option(help="auto is Bluetooth, and on a carried Pi WiFi too if it has it.")]
Adapter = Annotated[str | None, typer.Option(help="The Bluetooth adapter, such as hci1.  [default: the first]")]
Interface = Annotated[str | None, typer.Option(help="The WiFi interface to scan on.  [default: the first]")]


def start_log() -> None:
    logging.basicConfig(format="%(levelname)s %(message)s")  # the journal adds the time
    log.setLevel(logging.INFO)


def enrol(
    url: Annotated[str, typer.Argument(metavar="URL", help="The server's address.")],
    code: Annotated[str, typer.Argument(metavar="CODE", help="From `radiofix invite` on the server.")],
    name: Annotated[str | None, typer.Option(help="Unless the code has one.  [default: the host name]")] = None,
    allow_http: Annotated[bool, typer.Option("--allow-http", help="Do without TLS, as inside a VPN.")] = False,
    as_json: AsJson = False,
) -> None:
    """Join a site as a collector, and pin the server's certificate."""
    settings = Settings.load()
    new = redeem_code(settings, url, code, name or socket.gethostname(), allow_http)
    text = f"Enrolled as {new.name} in the site {new.site}. Next: `radiofix doctor`, then `radiofix collect`."
    for spool in settings.home.glob("collector/*/spool.db"):
        if spool != new.spool_path(settings) and (backlog := backlog_of(spool)):
            text += f"\n{backlog:,} items wait for the site {spool.parent.name}, until this Pi is enrolled there again."
    result = {"site": new.site, "name": new.name, "fixed": new.fixed, "pinned": new.certificate_pem is not None}
    show(result, text, as_json)


def collect(
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Play a recording in place of the radios.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(help="When the recording begins: now, recorded, or a time.  [default: now; if fixed, recorded]"),
    ] = None,
    speed: Annotated[float, typer.Option(help="How many times faster than life to play it; inf for at once.")] = 1.0,
    spool_mb: Annotated[
        float, typer.Option(min=0.02, help="The spool's cap; past it the oldest data goes.")
    ] = DEFAULT_CAP_MB,
    radio: RadioChoice = Use.AUTO,
    adapter: Adapter = None,
    interface: Interface = None,
    as_json: AsJson = False,
) -> None:
    """Listen, spool and upload until stopped. A replay ends once the server has all of it."""
    if replay is None and (start or speed != 1):
        raise typer.BadParameter("--start and --speed go with --replay.")
    settings = Settings.load()
    enrolment = load_enrolment(settings)
    playing = replay and Playback(replay, enrolment.name, enrolment.fixed, start, speed)
    start_log()
    with closing(Spool(enrolment.spool_path(settings), spool_mb)) as spool:
        collector = Collector(settings, enrolment, spool)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: collector.stop())
        log.info("Collecting as %s for %s, with a backlog of %d.", enrolment.name, enrolment.site, spool.backlog)
        collector.uplink.start()
        try:
            if playing:
                playing.play(collector)
            else:
                with Radios.choose(radio.on(enrolment.fixed), collector.identify, adapter, interface) as radios:
                    collector.run(radios)
        finally:
            collector.uplink.stop(FAREWELL_S)
    result = {"readings": collector.kept, "backlog": spool.backlog, "dropped": spool.dropped}
    show(result, f"Collected {collector.kept:,} readings; {spool.backlog:,} items wait in the spool.", as_json)
    raise typer.Exit(1 if playing and collector.uplink.set_aside else 0)


def doctor(
    seconds: Annotated[float, typer.Option(min=0.5, max=600, help="How long to listen.")] = 5,
    radio: RadioChoice = Use.AUTO,
    adapter: Adapter = None,
    interface: Interface = None,
    as_json: AsJson = False,
) -> None:
    """Check the radios, the clock and the server. Exits 1 if this machine cannot collect."""
    logging.disable()  # the table says it all
    checks = check_up(Settings.load(), radio, adapter, interface, seconds)
    ok = all(check.result != "failed" for check in checks)
    text = table(["check", "result", "detail"], ((check.name, check.result, check.detail) for check in checks))
    show({"ok": ok, "checks": checks}, text, as_json)
    raise typer.Exit(0 if ok else 1)
