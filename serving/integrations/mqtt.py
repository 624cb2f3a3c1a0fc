"""One site's link to an MQTT broker: ESPresense's readings come in, and positions, zones and events go out."""

import ssl
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Literal

import msgspec
from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from radiofix.db.connections import Database
from radiofix.errors import ApiError
from radiofix.serving.http.limits import DeviceLimit
from radiofix.serving.integrations import home_assistant as topics
from radiofix.serving.live.presence import present_zones
from radiofix.serving.monitoring import log
from radiofix.serving.positioning.join import ReadingsJob
from radiofix.store.messages.mqtt_links import RENEW_S, forget_link, note_link
from radiofix.store.messages.outbox import MQTT, mark_delivered, waiting_messages
from radiofix.store.sites import Site
from radiofix.store.surveys.tags import Sighting, to_readings
from radiofix.store.whereabouts.finding import all_devices
from radiofix.types.brokers import BrokerLink, parse_broker
from radiofix.types.scans import MAX_READINGS, Name
from radiofix.types.whereabouts.devices import Device

ESPRESENSE = "espresense/devices/+/+"  # the tag's id, then the node's
MAX_PAYLOAD_BYTES = 4096  # a node's message has about 200
REPEAT_S = 30.0  # positions are not retained, so unchanged ones are said again for whoever has just subscribed
LONGEST_RECONNECT_S = 10
LOGIN_REFUSALS = ("Not authorized", "Bad user name or password")  # paho's words


class NodeMessage(msgspec.Struct):
    """All that is read of a node's message. The rest may hold a phone's secret key."""

    rssi: float
    mac: str = ""


class Bridge:
    """paho's own thread keeps the connection and queues what arrives; `turn` does the rest."""

    def __init__(self, site: Site, database: Database, store: Callable[[ReadingsJob], object]) -> None:
        self._site, self._database, self._store, self._devices = site, database, store, DeviceLimit(database)
        self._heard: deque[Sighting] = deque(maxlen=MAX_READINGS)
        self._retained: deque[str] = deque()  # this site's discovery topics, as the broker has them
        self._announced: dict[str, str | None] = {}  # discovery topics, with the names that they gave
        self._sent: dict[str, tuple[Device, str]] = {}
        self._unconfirmed: dict[int, MQTTMessageInfo] = {}
        self._repeat_at, self._announce = 0.0, True
        broker, client = parse_broker(site.mqtt), Client(CallbackAPIVersion.VERSION2)
        self._name = f"The MQTT broker {broker.host}:{broker.port}"
        self._link = BrokerLink("connecting", f"{self._name} has yet to answer.", time.time())
        self._noted, self._noted_at = self._link, -RENEW_S
        if broker.user:
            client.username_pw_set(broker.user, broker.password)
        if broker.tls:
            client.tls_set()
        client.will_set(topics.site_topic(site, "status"), "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, LONGEST_RECONNECT_S)
        client.on_connect, client.on_message = self._connected, self._arrived
        client.on_connect_fail, client.on_disconnect = self._unreachable, self._disconnected
        client.connect_async(broker.host, broker.port, keepalive=30)
        self._client = client
        client.loop_start()

    def turn(self) -> None:
        if (link := self._link) != self._noted or time.monotonic() > self._noted_at + RENEW_S:
            note_link(self._database, self._site.name, link)
            self._noted, self._noted_at = link, time.monotonic()
        self._store_readings()
        if self._client.is_connected():
            self._publish_devices()
            self._publish_events()

    def close(self) -> None:
        self._client.on_disconnect = None
        self._client.publish(topics.site_topic(self._site, "status"), "offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()
        forget_link(self._database, self._site.name, self._noted)

    def _connected(
        self, client: Client, _data: object, _flags: object, reason: ReasonCode, _properties: object
    ) -> None:
        if str(reason) in LOGIN_REFUSALS:
            return self._set_link("failed", "refuses the user name or password in the site's `mqtt` setting.")
        if reason.is_failure:
            return self._set_link("failed", f"refuses the connection: {reason}.")
        self._announce = True  # a broker that restarts may have lost what it retained
        client.subscribe([(topic, 0) for topic in (ESPRESENSE, topics.STATUS, *topics.CONFIGS)])
        client.publish(topics.site_topic(self._site, "status"), "online", qos=1, retain=True)
        self._set_link("connected", "is connected.")

    def _unreachable(self, *_: object) -> None:
        error = sys.exception()  # paho calls this while it handles the error, and does not pass it on
        if isinstance(error, ssl.SSLCertVerificationError):
            self._set_link("failed", f"shows a certificate that is not trusted: {error.verify_message}.")
        else:
            self._set_link("failed", f"cannot be reached: {getattr(error, 'strerror', None) or error}.")

    def _disconnected(self, *_: object) -> None:
        if self._link.state == "connected":
            self._set_link("failed", "has dropped the connection.")
        elif self._link.state == "connecting":
            self._set_link("failed", "hangs up without an answer. Check the port, and whether it needs mqtts://.")

    def _set_link(self, state: Literal["connected", "failed"], predicate: str) -> None:
        if (text := f"{self._name} {predicate}") != self._link.text:
            self._link = BrokerLink(state, text, time.time())
            if state == "failed":
                log.warning("%s", text, extra={"fields": {"site": self._site.name}})

    def _arrived(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        if len(message.payload) > MAX_PAYLOAD_BYTES:
            return
        if message.topic == topics.STATUS:
            self._announce = True
        elif not message.topic.startswith("espresense/"):
            if message.retain and topics.is_own_config(self._site, message.payload):
                self._retained.append(message.topic)
        elif not message.retain:  # a retained reading is of unknown age
            with suppress(ValueError, RecursionError):  # some messages have a distance and no RSSI
                tag, node = msgspec.convert([part.strip() for part in message.topic.split("/")[2:]], tuple[Name, Name])
                report = msgspec.json.decode(message.payload, type=NodeMessage)
                self._heard.append(Sighting(node, tag, report.rssi, time.time(), address=report.mac))

    def _store_readings(self) -> None:
        heard = [self._heard.popleft() for _ in range(len(self._heard))]
        readings = to_readings(self._database, self._site, heard) if heard else []
        admitted = set()
        for device in {reading.device for reading in readings}:
            with suppress(ApiError):  # past the site's limit; the devices that it has must not suffer for that
                self._devices.admit(self._site, [device])
                admitted.add(device)
        if admitted:
            kept, now_s = [one for one in readings if one.device in admitted], time.time()
            self._store(ReadingsJob(self._site.name, kept, now_s, sent_s=now_s))  # the times are this server's own

    def _publish_devices(self) -> None:
        site, publish = self._site, self._client.publish
        announce, self._announce = self._announce, False
        if announce or time.monotonic() > self._repeat_at:
            self._sent, self._repeat_at = {}, time.monotonic() + REPEAT_S
        devices, zones, sent = all_devices(self._database, site), present_zones(self._database, site.name), {}
        self._publish_configs(devices, announce)
        for one in devices:
            if one.device not in zones and one.status == "ok":  # its zone follows in a moment
                continue
            sent[one.device] = one, topics.zone_state(one, zones.get(one.device))
            if self._sent.get(one.device) != sent[one.device]:
                for leaf, payload in topics.state_messages(*sent[one.device]).items():
                    publish(topics.device_topic(site, one.device, leaf), payload)
        self._sent = sent

    def _publish_configs(self, devices: list[Device], again: bool) -> None:
        self._announced |= {self._retained.popleft(): None for _ in range(len(self._retained))}
        names: dict[str, str | None] = {}
        for one, component in product(devices, topics.COMPONENTS):
            topic, name = topics.config_topic(self._site, one.device, component), one.name or one.device
            if again or self._announced.get(topic) != name:
                self._client.publish(topic, topics.config(self._site, one.device, name, component), retain=True)
            names[topic] = name
        for topic in self._announced.keys() - names.keys():  # erased or expired
            self._client.publish(topic, None, retain=True)
        self._announced = names

    def _publish_events(self) -> None:
        """An event stays owed until the broker confirms it. paho sends unconfirmed ones again when it reconnects."""
        if done := [number for number, sent in self._unconfirmed.items() if sent.rc or sent.is_published()]:
            mark_delivered(self._database, [number for number in done if not self._unconfirmed.pop(number).rc])
        for message in waiting_messages(self._database, self._site.name, MQTT):
            if message.seq not in self._unconfirmed:
                topic = topics.site_topic(self._site, "events")
                self._unconfirmed[message.seq] = self._client.publish(topic, message.body, qos=1)
