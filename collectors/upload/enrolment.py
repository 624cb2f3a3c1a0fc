"""A collector's identity: which server and site it works for, under what name, and what it was last told."""

import ssl
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import httpx

from radiofix.client import Client
from radiofix.client.pinning import parse_code, pin_of
from radiofix.errors import ApiError, InputError, NotFoundError, RefusedError, UnreachableError
from radiofix.settings import Settings
from radiofix.store.files import Stamped, read_document, write_document
from radiofix.types.collectors import Orders

CONNECT_S = 10.0
DEFAULT_PORT = 3000


class Enrolment(Stamped, frozen=True, kw_only=True):
    url: str
    certificate_pem: str | None
    site: str
    name: str
    fixed: bool
    token: str

    def client(self, timeout_s: float = 30.0, clock: Callable[[], float] | None = None) -> Client:
        """A Pi's own clock may be years off, so `sent` is given only by a `clock` that follows the server's."""
        return Client(
            self.url,
            self.token,
            timeout_s=timeout_s,
            certificate_pem=self.certificate_pem,
            compress=True,
            retries=0,
            clock=clock,
        )

    def folder(self, settings: Settings) -> Path:
        """One for each site, so that a Pi that moves never sends one site's data to another."""
        return settings.folder("collector", self.site)

    def spool_path(self, settings: Settings) -> Path:
        return self.folder(settings) / "spool.db"


class KnownOrders(Stamped, frozen=True):
    orders: Orders


def is_enrolled(settings: Settings) -> bool:
    return _path(settings).exists()


def load_enrolment(settings: Settings) -> Enrolment:
    if not is_enrolled(settings):
        raise NotFoundError(
            f"This machine is not enrolled in {settings.home}. Run `radiofix invite SITE` on the server, and then "
            "here the `radiofix enrol` line that it prints."
        )
    return read_document(_path(settings), Enrolment)


def load_orders(settings: Settings, enrolment: Enrolment) -> Orders:
    path = enrolment.folder(settings) / "orders.json"
    return read_document(path, KnownOrders).orders if path.exists() else Orders()


def save_orders(settings: Settings, enrolment: Enrolment, orders: Orders) -> None:
    write_document(enrolment.folder(settings) / "orders.json", KnownOrders(orders))


def redeem_code(settings: Settings, address: str, code_text: str, name: str, allow_http: bool = False) -> Enrolment:
    code, url = parse_code(code_text), _url(address)
    settings.folder("collector")  # a home that cannot be written should not cost the code
    if url.scheme == "http" and not (allow_http or _is_loopback(url.host)):
        raise RefusedError(f"{url} would carry the token and every position in the clear. Use https, or --allow-http.")
    certificate_pem = _pinned_certificate(url, code.pin) if url.scheme == "https" else None
    with Client(str(url), certificate_pem=certificate_pem) as client:
        reply = client.enrol(code.secret, name)
    enrolment = Enrolment(
        url=str(url),
        certificate_pem=certificate_pem,
        site=reply.site,
        name=reply.name,
        fixed=reply.fixed,
        token=reply.token,
    )
    write_document(_path(settings), enrolment)
    # So that a Pi which is switched on out of range already knows what to listen for.
    with enrolment.client() as client, suppress(ApiError, UnreachableError):
        save_orders(settings, enrolment, client.orders(enrolment.site).orders)
    return enrolment


def _pinned_certificate(url: httpx.URL, pin: str) -> str | None:
    """None if it is not the one in the code. Then only a public authority can vouch for it, as for a proxy."""
    try:
        shown = ssl.get_server_certificate((url.host, url.port or 443), timeout=CONNECT_S)
    except ssl.SSLError:
        raise UnreachableError(
            f"{url} does not speak TLS. Start the server with --host 0.0.0.0, or use http."
        ) from None
    except OSError as error:
        raise UnreachableError(f"No answer from {url}: {error}. Is `radiofix up --host 0.0.0.0` running?") from None
    return shown if pin_of(shown) == pin else None


def _url(address: str) -> httpx.URL:
    try:
        url = httpx.URL(address if "://" in address else f"https://{address}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise InputError(f"{address!r} is not a server's address, such as https://server.local:{DEFAULT_PORT}.")
    return url if url.port or "://" in address else url.copy_with(port=DEFAULT_PORT)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _path(settings: Settings) -> Path:
    return settings.home / "collector" / "enrolment.json"
