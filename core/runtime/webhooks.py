"""Posts to a site's webhooks, signed as the Standard Webhooks specification describes."""

import base64
import hmac
import logging
import secrets
import time

import httpx
import msgspec

from radiofix.settings import Settings
from radiofix.store.files import Stamped, read_document, write_document
from radiofix.store.sites import site_folder

TIMEOUT_S = 10.0
log = logging.getLogger("radiofix")


class Secret(Stamped, frozen=True):
    secret: str


def signing_secret(settings: Settings, site: str) -> str:
    """Made on first use."""
    path = site_folder(settings, site) / "webhook-secret.json"
    if not path.exists():
        secret = Secret(f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}")
        write_document(path, secret, only_if_absent=True)  # two processes may get here together
    return read_document(path, Secret).secret


class Webhook(httpx.Client):
    def __init__(self, settings: Settings, site: str, url: str) -> None:
        super().__init__(timeout=TIMEOUT_S)
        self._site, self._url = site, url
        self._key = base64.b64decode(signing_secret(settings, site).removeprefix("whsec_"))

    def deliver(self, message_id: str, message: object) -> bool:
        """Whether it was taken. Every attempt at a message has the same id, by which a receiver drops repeats."""
        body, sent_s = msgspec.json.encode(message), str(int(time.time()))
        signature = hmac.digest(self._key, f"{message_id}.{sent_s}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": sent_s,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            with self.stream("POST", self._url, content=body, headers=headers) as response:  # its body is never read
                cause = None if response.is_success else f"status {response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = type(error).__name__
        if cause:
            log.warning("A webhook of %s failed with %s.", self._site, cause)  # its URL may be a secret
        return cause is None
