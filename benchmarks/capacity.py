"""What one API worker and its database carry. It needs wrk, the programs of scripts/servers, and an idle machine.

python benchmarks/capacity.py [sqlite] [postgresql]
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import psutil
from api import champion, windows
from commands import started
from load import PERIOD_S, Load, Server, in_turns, scan_bodies
from surveys import report

from radiofix import Client
from radiofix.db.connections import connect
from radiofix.flows.training.registry import Registry
from radiofix.models.inference.card import CARD_FILE, read_card
from radiofix.settings import Settings
from radiofix.store.access.tokens import Role, create_token
from radiofix.store.files import write_document
from radiofix.store.sites import Site, create_site

SERVERS = [sys.executable, Path(__file__).parents[1] / "scripts" / "servers"]
DEVICES, SITES = 2_000, 100
SENDERS = 32, 1_000  # whose requests wait at once. Devices do not wait for each other, so a busy server has many.
TURNS_S = 6, 6, 6  # long, since each opens its connections anew and leaves their last requests uncounted


def address(anchor: str) -> str:
    """wifi220 numbers its anchors, where real scans carry MAC addresses, which take more room."""
    return hashlib.sha256(anchor.encode()).digest()[:6].hex(":")


def add_sites(names: list[str]) -> None:
    """Each has its own registered model and its own session in the API, of the first site's graph."""
    settings = Settings.load()
    client = Registry(settings, "first").client
    version = client.get_model_version("first", "1")
    for name in names:
        create_site(settings, Site(name=name))
        client.create_registered_model(name)
        client.create_model_version(name, version.source, version.run_id)
        client.set_registered_model_alias(name, "champion", "1")


def stored_bytes(settings: Settings) -> int:
    with closing(connect(settings)) as database:
        if settings.database_url:
            return database.execute("SELECT pg_total_relation_size('scans')").fetchone()[0]
        return database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def postgres_cpu_s(folder: Path) -> float:
    if not (folder / "postgres.pid").exists():
        return 0.0
    server = psutil.Process(int((folder / "postgres.pid").read_text()))
    return sum(sum(process.cpu_times()[:4]) for process in [server, *server.children()])


def measure(name: str, sites: list[str], token: str, stores: Path) -> None:
    heard = [{address(anchor): dbm for anchor, dbm in scans[-1]["rssi"].items()} for scans in windows()]
    bodies, paths = scan_bodies(heard, DEVICES), [f"/v1/sites/{site}/scans" for site in sites]
    started_s = time.perf_counter()
    with (
        started("serve") as (url, process),
        Client(url, token) as client,
        closing(connect(Settings.load())) as database,
    ):
        while not all(client.locate(site, []).model for site in sites):
            time.sleep(0.2)
        server = Server(url, process.pid, token)
        ready_s, cpu_s = time.perf_counter() - started_s, server.cpu_s
        time.sleep(5)
        idle_cores = (server.cpu_s - cpu_s) / 5
        for number, site in enumerate(sites):
            server.fill_windows(site, bodies[number :: len(sites)])

        def count() -> int:
            return database.execute("SELECT count(*) FROM scans").fetchone()[0]

        sent_bytes = len(json.dumps(heard, separators=",:")) // len(heard)
        for senders in SENDERS:
            before = count(), postgres_cpu_s(stores)
            [figures] = in_turns({name: Load(server, paths, bodies, connections=senders)}, TURNS_S).values()
            database_us = 1e6 * (postgres_cpu_s(stores) - before[1]) / (count() - before[0])
            report(
                f"{name}, {senders} senders at once",
                **figures,
                database_cpu_us=database_us,
                devices_per_core=round(PERIOD_S * 1e6 / (figures["server_cpu_us"] + database_us)),
                bytes_per_scan=round(stored_bytes(Settings.load()) / count()),
                sent_bytes=sent_bytes,
                memory_mb=server.memory_mb,
                ready_s=ready_s,
                idle_cores=idle_cores,
            )


def main(kind: str, scratch: Path) -> None:
    os.environ["RADIOFIX_HOME"], stores = str(scratch / "home"), scratch / "stores"
    scratch.chmod(0o711)
    if kind == "postgresql":
        exports = subprocess.check_output([*SERVERS, "start", stores, "postgres", "valkey"], text=True).splitlines()
        os.environ |= dict(line.removeprefix("export ").split("=", 1) for line in exports)
    try:
        champion("first", "tracker", scratch)
        with closing(connect(Settings.load())) as database:
            token = create_token(database, Role.ADMIN)[0]
        [path] = (scratch / "home").rglob(CARD_FILE)
        card = read_card(path.parent)
        write_document(path, msgspec.structs.replace(card, anchors=tuple(map(address, card.anchors))))
        measure(f"{kind}, one site", ["first"], token, stores)
        add_sites(names := [f"site-{n}" for n in range(SITES)])
        measure(f"{kind}, {SITES} sites", names, token, stores)
    finally:
        if kind == "postgresql":
            subprocess.run([*SERVERS, "stop", stores], stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    for kind in sys.argv[1:] or ["sqlite", "postgresql"]:
        with tempfile.TemporaryDirectory() as folder:
            main(kind, Path(folder))
