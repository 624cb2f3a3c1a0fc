"""Tells a site's webhook what happened. What cannot be delivered waits in the outbox for the next watch."""

import secrets
import time

import msgspec

from radiofix.db.connections import opened
from radiofix.db.locks import lock
from radiofix.settings import Settings
from radiofix.store.messages.outbox import ALERTS, enqueue
from radiofix.store.sites import Site

GIVE_UP_S = 7 * 86_400.0


class Alert(msgspec.Struct, frozen=True):
    site: str
    event: str  # drift, drift over, retrained, retraining failed, canary ended, or champion deleted
    text: str  # the field that Slack and Mattermost show
    time: float = msgspec.field(default_factory=time.time)
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))


def queue_alerts(settings: Settings, site: Site, *alerts: Alert) -> None:
    if site.webhook:
        with opened(settings) as database:
            for alert in alerts:
                enqueue(database, site.name, ALERTS, alert, message_id=alert.id)


def send_alerts(settings: Settings, site: Site, *alerts: Alert) -> None:
    """These, after any that are waiting."""
    from radiofix.runtime.webhooks import Webhook  # httpx is slow to import

    queue_alerts(settings, site, *alerts)
    if site.webhook:
        with (
            lock(settings, f"alerts-{site.name}"),
            opened(settings) as database,
            Webhook(site.name, ALERTS, site.webhook, GIVE_UP_S) as webhook,
        ):
            webhook.deliver_waiting(database)
