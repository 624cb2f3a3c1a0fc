from typing import Annotated
from urllib.parse import urlsplit

import msgspec
import typer

from radiofix.cli import PLAIN
from radiofix.cli.output import AsJson, SiteName, show, table
from radiofix.errors import InputError
from radiofix.settings import Settings
from radiofix.store.sites import Site, load_site
from radiofix.store.whereabouts.subscriptions import subscribe, unsubscribe
from radiofix.types.whereabouts.events import Reason, Subscription

webhook = typer.Typer(name="webhook", help="Have events posted to other programs.", no_args_is_help=True, **PLAIN)
HookName = Annotated[str, typer.Argument(help="Your own name for the subscription.")]


@webhook.command()
def add(
    site: SiteName,
    name: HookName,
    url: str,
    event: Annotated[list[str] | None, typer.Option(help="enter, leave, dwell or silent; repeatable.")] = None,
    zone: Annotated[list[str] | None, typer.Option(help="Only for this zone; repeatable.")] = None,
    kind: Annotated[list[str] | None, typer.Option("--type", help="Only for devices of this type; repeatable.")] = None,
    reason: Annotated[Reason | None, typer.Option(help="Only the `leave` events with this reason.")] = None,
    as_json: AsJson = False,
) -> None:
    """Subscribe a URL to the events that pass its filters, in the place of any subscription of that name."""
    given = {
        "name": name,
        "url": url,
        "events": event or (),
        "zones": zone or (),
        "types": kind or (),
        "reason": reason,
    }
    try:
        hook = msgspec.convert(given, Subscription)
        urlsplit(url).port  # noqa: B018  (it raises for a URL that cannot be called)
    except ValueError as error:
        cause = error if isinstance(error, msgspec.ValidationError) else "The URL is malformed"
        raise InputError(
            f"A webhook has an http(s) URL, and the events enter, leave, dwell or silent. {cause}."
        ) from None
    _show(subscribe(Settings.load(), site, hook), as_json)


@webhook.command()
def remove(site: SiteName, name: HookName, as_json: AsJson = False) -> None:
    """End a subscription. The events that still wait for it are dropped."""
    _show(unsubscribe(Settings.load(), site, name), as_json)


@webhook.command("list")
def list_webhooks(site: SiteName, as_json: AsJson = False) -> None:
    """Show the subscriptions."""
    _show(load_site(Settings.load(), site), as_json)


def _show(site: Site, as_json: bool) -> None:
    """The table has only the host, since the rest of a URL is often a secret."""
    rows = [
        [
            one.name,
            urlsplit(one.url).hostname,
            *(", ".join(of) or "all" for of in (one.events, one.zones, one.types)),
            one.reason,
        ]
        for one in site.webhooks
    ]
    header = ["webhook", "host", "events", "zones", "types", "reason"]
    show(site.webhooks, table(header, rows) if rows else "There are no subscriptions.", as_json)
