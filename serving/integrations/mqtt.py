"""One site's link to an MQTT broker: ESPresense's readings come in, and positions, zones and events go out."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote, urlsplit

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
from radiofix.store.live.devices import latest_positions
from radiofix.store.outbox import MQTT, mark_delivered, waiting_messages
from radiofix.store.sites import Site
from radiofix.store.tags import Sighting, to_readings
from radiofix.types.scans import MAX_READINGS, DevicePosition, Name

ESPRESENSE = "espresense/devices/+/+"  # the tag's id, then the node's
MAX_PAYLOAD_BYTES = 4096  # a node's message has about 200
REPEAT_S = 30.0  # positions are not retained, so unchanged ones are said again for whoever has just subscribed
LONGEST_RECONNECT_S = 10


class Report(msgspec.Struct):
    """All that is read of a node's message. The rest may hold a phone's secret key."""

    rssi: float


class Bridge:
    """paho's own thread keeps the connection and queues what arrives; `turn` does the rest."""

    def __init__(self, site: Site, database: Database, store: Callable[[ReadingsJob], object]) -> None:
        self._site, self._database, self._store, self._devices = site, database, store, DeviceLimit(database)
        self._heard: deque[Sighting] = deque(maxlen=MAX_READINGS)
        self._retained: deque[str] = deque()  # this site's discovery topics, as the broker has them
        self._announced: set[str] = set()
        self._sent: dict[str, tuple[DevicePosition, str]] = {}
        self._unconfirmed: dict[int, MQTTMessageInfo] = {}
        self._repeat_at, self._announce, self._troubled = 0.0, True, False
        url, client = urlsplit(site.mqtt), Client(CallbackAPIVersion.VERSION2)
        if url.username:
            client.username_pw_set(unquote(url.username), unquote(url.password or ""))
        if url.scheme == "mqtts":
            client.tls_set()
        client.will_set(topics.site_topic(site, "status"), "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, LONGEST_RECONNECT_S)
        client.on_connect, client.on_message = self._connected, self._arrived
        client.on_connect_fail = lambda *_: self._warn("it cannot be reached")
        client.connect_async(url.hostname or "", url.port or (8883 if url.scheme == "mqtts" else 1883), keepalive=30)
        self._client = client
        client.loop_start()

    def turn(self) -> None:
        self._store_readings()
        if self._client.is_connected():
            self._publish_devices()
            self._publish_events()

    def close(self) -> None:
        self._client.publish(topics.site_topic(self._site, "status"), "offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()

    def _connected(
        self, client: Client, _data: object, _flags: object, reason: ReasonCode, _properties: object
    ) -> None:
        if reason.is_failure:
            return self._warn(str(reason))
        self._announce, self._troubled = True, False  # a broker that restarts may have lost what it retained
        client.subscribe([(ESPRESENSE, 0), (topics.STATUS, 0), (topics.CONFIGS, 0)])
        client.publish(topics.site_topic(self._site, "status"), "online", qos=1, retain=True)

    def _warn(self, cause: str) -> None:
        if not self._troubled:
            log.warning("No link to the MQTT broker: %s", cause, extra={"fields": {"site": self._site.name}})
        self._troubled = True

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
                self._heard.append(
                    Sighting(node, tag, msgspec.json.decode(message.payload, type=Report).rssi, time.time())
                )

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
        self._announced.update(self._retained.popleft() for _ in range(len(self._retained)))
        zones, configs, sent = present_zones(self._database, site.name), set(), {}
        for position in latest_positions(self._database, site):
            device = position.device
            configs.add(config := topics.config_topic(site, device))
            if announce or config not in self._announced:
                publish(config, topics.sensor_config(site, device), retain=True)
            if device not in zones and position.status == "ok":  # its zone follows in a moment
                continue
            state = zones.get(device) or (topics.NO_ZONE if position.status in ("ok", "no_model") else topics.AWAY)
            sent[device] = position, topics.AWAY if position.status == "stale" else state
            if self._sent.get(device) != sent[device]:
                publish(topics.device_topic(site, device, "position"), msgspec.json.encode(position))
                publish(topics.device_topic(site, device, "zone"), sent[device][1])
        for config in self._announced - configs:  # erased or expired
            publish(config, None, retain=True)
        self._announced, self._sent = configs, sent

    def _publish_events(self) -> None:
        """An event stays owed until the broker confirms it. paho sends unconfirmed ones again when it reconnects."""
        if done := [number for number, sent in self._unconfirmed.items() if sent.rc or sent.is_published()]:
            mark_delivered(self._database, [number for number in done if not self._unconfirmed.pop(number).rc])
        for message in waiting_messages(self._database, self._site.name, MQTT):
            if message.seq not in self._unconfirmed:
                topic = topics.site_topic(self._site, "events")
                self._unconfirmed[message.seq] = self._client.publish(topic, message.body, qos=1)
