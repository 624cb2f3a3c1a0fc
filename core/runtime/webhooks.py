"""Posts a site's waiting messages to a webhook, signed as the Standard Webhooks specification describes."""

import base64
import hmac
import logging
import time
from collections.abc import Callable

import httpx

from radiofix.db.connections import Database
from radiofix.store.messages.outbox import Message, give_up, mark_delivered, waiting_messages
from radiofix.store.sites import signing_secret

TIMEOUT_S = 10.0
DAY_S = 86_400.0
log = logging.getLogger("radiofix")


class Webhook(httpx.Client):
    """Only one may be at work for an outlet at a time, so hold a lock."""

    def __init__(self, site: str, outlet: str, url: str, give_up_s: float = DAY_S) -> None:
        super().__init__(timeout=TIMEOUT_S)
        self._site, self._outlet, self._url, self._give_up_s = site, outlet, url, give_up_s

    def deliver_waiting(self, database: Database, stopped: Callable[[], bool] = lambda: False) -> bool:
        """In order, and at least once. False if one was not taken, which holds up the later ones."""
        for message in waiting_messages(database, self._site, self._outlet):
            if stopped():
                break
            if not self._post(message, signing_secret(database, self._site)):
                if lost := give_up(database, self._site, self._outlet, time.time() - self._give_up_s):
                    log.error("A webhook of %s has not taken %d messages in time. They are given up.", self._site, lost)
                return False
            mark_delivered(database, [message.seq])
        return True

    def _post(self, message: Message, secret: str) -> bool:
        """Every attempt at a message has the same id, by which a receiver drops repeats."""
        key, sent_s = base64.b64decode(secret.removeprefix("whsec_")), str(int(time.time()))
        signature = hmac.digest(key, f"{message.id}.{sent_s}.".encode() + message.body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": message.id,
            "webhook-timestamp": sent_s,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            with self.stream("POST", self._url, content=message.body, headers=headers) as response:  # never read
                cause = None if response.is_success else f"status {response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = type(error).__name__
        if cause:
            log.warning("A webhook of %s failed with %s.", self._site, cause)  # its URL may be a secret
        return cause is None
