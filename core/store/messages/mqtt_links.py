"""The state of each site's link to its MQTT broker, as the worker that holds the link last noted it."""

import time

from radiofix.db.connections import Database
from radiofix.db.sql import upsert
from radiofix.types.brokers import BrokerLink
from radiofix.types.sites import Site

RENEW_S = 10.0  # how often that worker notes it, changed or not
_UNHELD = "No running server holds the link to the MQTT broker. `radiofix up` and `radiofix serve` make it."


def note_link(database: Database, site: str, link: BrokerLink) -> None:
    values = site, link.state, link.text, link.since, time.time()
    database.execute(upsert("mqtt_links", "site", "state text since_s checked_s"), values)


def forget_link(database: Database, site: str, link: BrokerLink) -> None:
    """Unless the worker that has taken over has already noted its own."""
    database.execute("DELETE FROM mqtt_links WHERE site = ? AND since_s = ?", (site, link.since))


def mqtt_link(database: Database, site: Site) -> BrokerLink | None:
    """None for a site without a broker."""
    if not site.mqtt:
        return None
    query = "SELECT state, text, since_s, checked_s FROM mqtt_links WHERE site = ?"
    if (row := database.execute(query, (site.name,)).fetchone()) is None:
        return BrokerLink("connecting", _UNHELD, time.time())
    state, text, since_s, checked_s = row
    return (
        BrokerLink(state, text, since_s)
        if checked_s > time.time() - 3 * RENEW_S
        else BrokerLink("failed", _UNHELD, checked_s)
    )
