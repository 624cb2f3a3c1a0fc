"""A site's webhook subscriptions. They are among its settings, so a running server follows a change by itself."""

import math

from msgspec.structs import replace

from radiofix.db.connections import opened
from radiofix.errors import NotFoundError, RefusedError
from radiofix.settings import Settings
from radiofix.store.messages.outbox import give_up
from radiofix.store.sites import change_site, load_site
from radiofix.types.sites import Site
from radiofix.types.whereabouts.events import MAX_WEBHOOKS, Subscription


def subscribe(settings: Settings, name: str, hook: Subscription) -> Site:
    def added(site: Site) -> Site:
        others = [one for one in site.webhooks if one.name != hook.name]
        if len(others) >= MAX_WEBHOOKS:
            raise RefusedError(f"A site has at most {MAX_WEBHOOKS} subscriptions.")
        return replace(site, webhooks=(*others, hook))

    return change_site(settings, name, added)


def unsubscribe(settings: Settings, name: str, hook_name: str) -> Site:
    hook = next((one for one in load_site(settings, name).webhooks if one.name == hook_name), None)
    if hook is None:
        raise NotFoundError(f"{name!r} has no webhook {hook_name!r}. `radiofix webhook list {name}` shows them.")
    changed = change_site(
        settings, name, lambda site: replace(site, webhooks=tuple(one for one in site.webhooks if one != hook))
    )
    with opened(settings) as database:
        give_up(database, name, hook.outlet, math.inf)
    return changed
