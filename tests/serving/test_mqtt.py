"""Against a real Mosquitto. The nodes' messages are written from ESPresense's format."""

import json
import subprocess
import time
from contextlib import closing

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from radiofix.db.connections import connect
from radiofix.errors import InputError
from radiofix.runtime.ports import claim_port
from radiofix.store.sites import Site, create_site
from radiofix.store.tags import set_lesson

TAG, KEY = "iBeacon:e5ca1ade-f007-ba11-0000-000000000000-1-2", "00112233445566778899aabbccddeeff"


class Broker:
    """With one client, which hears everything and speaks for the nodes."""

    def __init__(self, program, wait):
        self.program, self.wait, self.port, self.messages = program, wait, claim_port("127.0.0.1", 0), []

    def start(self):
        self.process = subprocess.Popen([self.program, "-p", str(self.port)], stderr=subprocess.DEVNULL)
        self.client, subscribed = Client(CallbackAPIVersion.VERSION2), []
        self.client.on_connect = lambda client, *_: client.subscribe([("radiofix/#", 0), ("homeassistant/#", 0)])
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.on_message = lambda _, __, message: self.messages.append((message.topic, message.payload.decode()))
        self.client.reconnect_delay_set(0.05, 0.2)
        self.client.connect_async("127.0.0.1", self.port)
        self.client.loop_start()
        self.wait(lambda: subscribed)

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.client.loop_stop()
        self.messages = []

    def said(self, ending):
        return [payload for topic, payload in self.messages if topic.endswith(ending)]


@pytest.fixture
def broker(eventually, program):
    broker = Broker(program("mosquitto"), eventually)
    broker.start()
    yield broker
    broker.stop()


def test_espresense_goes_from_learning_to_home_assistant_through_a_restart(
    settings, start_api, broker, hear, eventually
):
    create_site(settings, Site(name="home", mqtt=f"mqtt://127.0.0.1:{broker.port}", zone_hold_s=0.3))
    api, other = start_api(), start_api()
    sent = 0

    def feed(room, rounds=1):
        nonlocal sent
        for _ in range(rounds):
            for node, dbm in hear(room).items():
                body = json.dumps({"id": TAG, "rssi": dbm + 0.5, "distance": 2.1, "irk": KEY})
                for tag in (TAG, "apple:1007:11-12", f"irk:{KEY}"):
                    broker.client.publish(f"espresense/devices/{tag}/{node}", body)
                sent += 1
            time.sleep(0.05)

    eventually(lambda: broker.said("home/status") == ["online"])
    with closing(connect(settings)) as database:
        for room in ("kitchen", "study", "hall"):
            set_lesson(database, "home", TAG, room, 600)
            for junk in ('{"distance": 3}', "{", '{"rssi": "loud"}', b"\xff"):
                broker.client.publish(f"espresense/devices/{TAG}/hall", junk)
            feed(room, 24)
            eventually(lambda: database.execute("SELECT count(*) FROM readings").fetchone()[0] == sent)
        set_lesson(database, "home", TAG, None, 0)
        with pytest.raises(InputError, match="alias"):
            set_lesson(database, "home", f"irk:{KEY}", "hall", 600)
        assert KEY not in "".join(database.iterdump())
    api.train("home")
    other.worker.champions.refresh()

    eventually(lambda: feed("study") or broker.said("/zone")[-1:] == ["study"])
    [config] = map(json.loads, set(broker.said("/config")))
    assert config["device"]["name"] == TAG
    assert broker.said(config["state_topic"])[-1] == "study"
    assert json.loads(broker.said(config["json_attributes_topic"])[-1])["zone"] == "study"
    eventually(lambda: broker.said("/events"))

    broker.stop()
    broker.start()
    eventually(lambda: feed("kitchen") or broker.said("/zone")[-1:] == ["kitchen"])
    events = eventually(lambda: [one for one in map(json.loads, broker.said("/events")) if one["zone"] == "kitchen"])
    assert [event["event"] for event in events] == ["enter"]
    assert (broker.said("home/status")[-1], json.loads(broker.said("/config")[0])) == ("online", config)

    eventually(lambda: api(f"devices/{TAG}", site="home", method="DELETE") and broker.said("/config")[-1] == "")
