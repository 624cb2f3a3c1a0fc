"""Tells a site's webhook what happened. What cannot be delivered waits in a file for the next watch."""

import secrets
import time

import msgspec

from radiofix.db.locks import lock
from radiofix.runtime.webhooks import Webhook
from radiofix.settings import Settings
from radiofix.store.files import Stamped, read_document, write_document
from radiofix.store.sites import Site, site_folder

MAX_WAITING = 100


class Alert(msgspec.Struct, frozen=True):
    site: str
    event: str  # drift, drift over, retrained, or retraining failed
    text: str  # the field that Slack and Mattermost show
    time: float = msgspec.field(default_factory=time.time)
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))


class Outbox(Stamped, frozen=True):
    waiting: tuple[Alert, ...] = ()


def send_alerts(settings: Settings, site: Site, *alerts: Alert) -> None:
    if not site.webhook:
        return
    path = site_folder(settings, site.name) / "alerts.json"
    with lock(settings, f"alerts-{site.name}"):
        waiting = [*(read_document(path, Outbox).waiting if path.exists() else ()), *alerts][-MAX_WAITING:]
        with Webhook(settings, site.name, site.webhook) as webhook:
            while waiting and webhook.deliver(waiting[0].id, waiting[0]):
                del waiting[0]
        write_document(path, Outbox(tuple(waiting)))
