"""A survey in progress, and the `radiofix survey` command."""

import socket
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.output import AsJson, show
from radiofix.collectors.commands import Adapter, Interface, RadioChoice, start_log
from radiofix.collectors.radios import Radios, Use
from radiofix.collectors.survey.destinations import Outbox, SurveyFile, anchors_of
from radiofix.collectors.survey.discovery import Discovery, load_owners, save_owners
from radiofix.collectors.survey.places import describe, parse_places
from radiofix.collectors.survey.terminal import Keyboard, live_counts
from radiofix.collectors.survey.visiting import CarriedListener, Listener, TagListener, stand, walk
from radiofix.collectors.upload.clock import uptime_s
from radiofix.collectors.upload.enrolment import is_enrolled, load_enrolment, load_orders, save_orders
from radiofix.collectors.upload.uplink import timed
from radiofix.errors import ApiError, InputError, NotFoundError, RadiofixError, RefusedError, UnreachableError
from radiofix.progress import note
from radiofix.settings import Settings
from radiofix.types.collectors import Orders
from radiofix.types.scans import Truth
from radiofix.types.signals.tags import tag_id

CALL_S = 5.0  # a surveyor out of range should not stand waiting for the server
PROMPT = "Point X,Y[,Z] [zone], a zone, waypoints X,Y X,Y ..., `floor N`, `undo` or `done`: "


class SurveySession(ExitStack):
    def __init__(self, out: Path | None, tag: str | None, use: Use, adapter: str | None, interface: str | None) -> None:
        super().__init__()
        settings = self.settings = Settings.load()
        self._radio = (use, adapter, interface)
        self.keyboard, self.epoch_s, self.offline = Keyboard(), time.time() - uptime_s(), ""
        self.enrolment = load_enrolment(settings) if is_enrolled(settings) or not out else None
        self.orders = load_orders(settings, self.enrolment) if self.enrolment else Orders()
        self.destination: SurveyFile | Outbox
        self.tag = tag
        if out:
            if tag:
                raise InputError(
                    "A tag is heard by the fixed collectors, so --tag needs the server and takes no --out."
                )
            self.destination = SurveyFile(out)
        elif enrolment := self.enrolment:
            self.destination = Outbox(enrolment.folder(settings))
            self.client = self.enter_context(enrolment.client(CALL_S))
            try:
                self.orders, mark = timed(lambda: self.client.orders(enrolment.site))
                self.epoch_s = mark.epoch_s
                save_orders(settings, enrolment, self.orders)
            except (ApiError, UnreachableError) as error:
                self.offline = str(error)
        self.discovery = Discovery(self.orders, anchors_of(self.destination.entries()), load_owners(settings))

    @cached_property
    def listener(self) -> Listener:
        enrolment = self.enrolment
        if enrolment and isinstance(self.destination, Outbox) and (self.tag or enrolment.fixed):
            if self.offline:
                raise UnreachableError(f"A tag's survey has to start with the server's clock. {self.offline}")
            return TagListener(self._tag_device(enrolment.site), self.client, enrolment.site, self.epoch_s)
        use, adapter, interface = self._radio
        radios = self.enter_context(Radios.choose(use, self.discovery.identify, adapter, interface))
        radios.require_one()
        return CarriedListener(
            enrolment.name if enrolment else socket.gethostname(), radios, self.discovery, self.orders.scan_s
        )

    def visit(self, places: list[Truth], least_s: float, readings: int) -> None:
        if any((entry.first.x is None) != (places[0].x is None) for entry in self.destination.entries()):
            raise RefusedError("A survey has coordinates throughout, or zones alone. This place is of the other kind.")
        listener = self.listener
        with live_counts() as showing:
            if len(places) == 1:
                visit = stand(listener, places[0], self.epoch_s, least_s, readings, showing)
            else:
                visit = walk(listener, places, self.epoch_s, self.keyboard.pressed, showing)
        self.destination.add(visit)
        save_owners(self.settings, self.discovery)
        anchors = {anchor for scan in visit.scans for anchor in scan.rssi} if visit.scans else listener.counts()
        note(f"Saved {describe(places[0], places[-1])}: {visit.end_s - visit.start_s:.0f} s, {len(anchors)} anchors.")
        for beacon in sorted(self.discovery.shared):
            note(f"More than one beacon sends {beacon}, so their addresses tell them apart.")
        self.send()

    def undo(self) -> None:
        entry = self.destination.undo()
        self.send()
        self.discovery.known -= entry.anchors - anchors_of(self.destination.entries()) - set(self.orders.anchors)
        note(f"Undid {describe(entry.first, entry.last)}.")

    def converse(self, floor: int | None, zone: str | None, least_s: float, readings: int) -> None:
        if entries := self.destination.entries():
            note(f"Resuming after visit {len(entries)}, which was {describe(entries[-1].first, entries[-1].last)}.")
        _ = self.listener  # a radio that does not work should be known before the first place is typed
        while (line := self.keyboard.ask(PROMPT)) is not None and line.lower() not in ("done", "quit", "exit"):
            word, _, rest = line.lower().partition(" ")
            try:
                if line.lower() == "undo":
                    self.undo()
                elif word == "floor" and rest.removeprefix("-").isdecimal():
                    floor = int(rest)
                elif line:
                    self.visit(parse_places(line, floor, zone), least_s, readings)
            except RadiofixError as error:
                note(str(error))

    def send(self) -> None:
        if isinstance(self.destination, Outbox) and self.enrolment:
            try:
                refusals = self.destination.send(self.client, self.enrolment.site)
            except (ApiError, UnreachableError) as error:
                return note(f"{error} Meanwhile the survey is kept here; `survey` or `collect` sends it later.")
            if refusals:
                raise RefusedError(" ".join(refusals))

    def _tag_device(self, site: str) -> str:
        tags = self.orders.tags
        named = {device for tag, device in tags.items() if self.tag in (None, device) or tag_id(self.tag or "") == tag}
        if len(named) != 1:
            enrolled = (
                ", ".join(sorted(set(tags.values()))) or f"none; run `radiofix tags {site} --add ID` on the server"
            )
            raise NotFoundError(f"Give --tag one of the site's tags: {enrolled}.")
        return named.pop()


def survey(
    at: Annotated[str | None, typer.Option(metavar="X,Y[,Z]", help="Stand at this point, in metres.")] = None,
    zone: Annotated[str | None, typer.Option(help="The room. Without coordinates, stand or stroll in it.")] = None,
    floor: Annotated[int | None, typer.Option(help="The floor's number.")] = None,
    waypoints: Annotated[
        str | None, typer.Option("--walk", metavar="'X,Y X,Y ...'", help="Walk these, pressing Enter at each.")
    ] = None,
    tag: Annotated[str | None, typer.Option(help="Carry this tag, for the fixed collectors to hear.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Work offline, into this CSV.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last visit.")] = False,
    show_visits: Annotated[
        bool, typer.Option("--list", help="Show the visits so far, and send any that wait.")
    ] = False,
    seconds: Annotated[float, typer.Option(min=1, max=600, help="Stand for at least this long.")] = 20,
    readings: Annotated[int, typer.Option(min=1, help="Stand until half of the anchors have this many.")] = 10,
    radio: RadioChoice = Use.AUTO,
    adapter: Adapter = None,
    interface: Interface = None,
    as_json: AsJson = False,
) -> None:
    """Record what is heard at known places. Given no place, it asks for one after another."""
    if sum(map(bool, (at, waypoints, undo, show_visits))) > 1:
        raise typer.BadParameter("Give one of --at, --walk, --undo and --list.")
    places = parse_places(at or waypoints or "", floor, zone) if at or waypoints or zone else []
    if (at and (len(places) > 1 or places[0].x is None)) or (waypoints and len(places) < 2):
        raise InputError("--at takes one point X,Y or X,Y,Z, and --walk takes two or more, with spaces between.")
    start_log()
    with SurveySession(out, tag, radio, adapter, interface) as session:
        try:
            if undo:
                session.undo()
            elif show_visits:
                session.send()
            elif places:
                session.visit(places, seconds, readings)
            else:
                session.converse(floor, zone, seconds, readings)
        except KeyboardInterrupt:
            raise RefusedError("Stopped. The visits before this one are saved; run it again to go on.") from None
        entries = session.destination.entries()
        unsent = session.destination.unsent() if isinstance(session.destination, Outbox) else 0
    visits, anchors = [describe(entry.first, entry.last) for entry in entries], sorted(anchors_of(entries))
    summary = "1 visit so far" if len(visits) == 1 else f"{len(visits)} visits so far"
    if anchors:
        summary += f", with {len(anchors)} anchors"
    if out:
        summary += f", in {out}."
    else:
        summary += f"; {unsent} still to be sent." if unsent else ", all sent."
    text = "\n".join([*(visits if show_visits else ()), summary])
    show({"visits": visits, "anchors": anchors, "unsent": unsent}, text, as_json)
