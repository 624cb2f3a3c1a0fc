"""Against a real Mosquitto. The nodes' messages are written from ESPresense's format."""

import getpass
import json
import subprocess
from contextlib import closing

import pytest
from msgspec.structs import replace
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from radiofix.db.connections import connect, opened
from radiofix.errors import InputError
from radiofix.options import with_changes
from radiofix.runtime.ports import claim_port
from radiofix.store.sites import Site, change_site, create_site
from radiofix.store.surveys.found_anchors import ignore_anchor
from radiofix.store.surveys.tags import enrol_tag, set_learning

TAG, KEY = "iBeacon:e5ca1ade-f007-ba11-0000-000000000000-1-2", "00112233445566778899aabbccddeeff"
PASSWORD = "p@ss#w/rd"


class Broker:
    """With one client, which hears everything and speaks for the nodes."""

    def __init__(self, program, wait, folder):
        self.program, self.wait, self.port, self.messages = program, wait, claim_port("127.0.0.1", 0), []
        self.folder, self.url = folder, f"mqtt://ann:{PASSWORD}@127.0.0.1:{self.port}"
        (folder / "mosquitto.conf").write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {folder / 'passwords'}\nuser {getpass.getuser()}\n"
        )

    def start(self):
        self.process = subprocess.Popen([self.program, "-c", self.folder / "mosquitto.conf"], stderr=subprocess.DEVNULL)
        self.client, subscribed = Client(CallbackAPIVersion.VERSION2), []
        self.client.on_connect = lambda client, *_: client.subscribe([("radiofix/#", 0), ("homeassistant/#", 0)])
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.on_message = lambda _, __, message: self.messages.append((message.topic, message.payload.decode()))
        self.client.username_pw_set("ann", PASSWORD)
        self.client.reconnect_delay_set(0.05, 0.2)
        self.client.connect_async("127.0.0.1", self.port)
        self.client.loop_start()
        self.wait(lambda: subscribed)

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.client.loop_stop()
        self.messages = []

    def config(self, component):
        return json.loads(
            [text for topic, text in self.messages if topic.startswith(f"homeassistant/{component}/")][-1]
        )

    def said(self, ending):
        return [payload for topic, payload in self.messages if topic.endswith(ending)]


@pytest.fixture
def broker(eventually, program, tmp_path):
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", tmp_path / "passwords", "ann", PASSWORD], check=True)
    broker = Broker(program("mosquitto"), eventually, tmp_path)
    broker.start()
    yield broker
    broker.stop()


def test_espresense_goes_from_learning_to_home_assistant_through_a_restart(
    settings, start_api, broker, hear, eventually
):
    create_site(settings, Site(name="home", mqtt=broker.url, zone_hold_s=0.3))
    api, other = start_api(), start_api()
    sent = 0

    def feed(room):
        nonlocal sent
        for node, dbm in hear(room).items():
            body = json.dumps({"id": TAG, "rssi": dbm + 0.5, "distance": 2.1, "irk": KEY})
            for tag in (TAG, "apple:1007:11-12", f"irk:{KEY}"):
                broker.client.publish(f"espresense/devices/{tag}/{node}", body)
            sent += 1

    eventually(lambda: broker.said("home/status") == ["online"])
    with closing(connect(settings)) as database:
        for room in ("kitchen", "study", "hall"):
            set_learning(database, "home", TAG, room, 600)
            for junk in ('{"distance": 3}', "{", '{"rssi": "loud"}', b"\xff"):
                broker.client.publish(f"espresense/devices/{TAG}/hall", junk)
            for _ in range(8):
                feed(room)
                eventually(lambda: database.execute("SELECT count(*) FROM readings").fetchone()[0] == sent)
        set_learning(database, "home", TAG, None, 0)
        with pytest.raises(InputError, match="alias"):
            set_learning(database, "home", f"irk:{KEY}", "hall", 600)
        assert KEY not in "".join(database.iterdump())
    api.train("home")
    other.worker.champions.refresh()

    eventually(lambda: feed("study") or broker.said("/zone")[-1:] == ["study"])
    config, tracker = (broker.config(component) for component in ("sensor", "device_tracker"))
    eventually(lambda: broker.said(tracker["json_attributes_topic"])[-1:] == ['{"in_zones":["zone.home"]}'])
    assert (broker.said(tracker["state_topic"])[-1], tracker["device"]) == ("home", config["device"])
    assert config["device"]["name"] == TAG
    assert broker.said(config["state_topic"])[-1] == "study"
    assert json.loads(broker.said(config["json_attributes_topic"])[-1])["zone"] == "study"

    def events_in(zone, after_id=0):
        return [one for one in map(json.loads, broker.said("/events")) if one["zone"] == zone and one["id"] > after_id]

    last_id = eventually(lambda: events_in("study"))[-1]["id"]  # the broker may get earlier ones a second time
    broker.stop()
    broker.start()
    eventually(lambda: feed("kitchen") or broker.said("/zone")[-1:] == ["kitchen"])
    events = eventually(lambda: events_in("kitchen", last_id))
    assert [event["event"] for event in events] == ["enter"]
    assert (broker.said("home/status")[-1], broker.config("sensor")) == ("online", config)

    api(f"devices/{TAG}", {"name": "Ann's keys"}, site="home", method="PUT").raise_for_status()
    eventually(lambda: broker.config("device_tracker")["device"]["name"] == "Ann's keys")

    change_site(settings, "home", lambda site: replace(site, stale_after_s=0.5))
    eventually(lambda: broker.said(tracker["json_attributes_topic"])[-1] == '{"in_zones":[]}')
    assert broker.said(tracker["state_topic"])[-1] == "not_home"

    eventually(lambda: api(f"devices/{TAG}", site="home", method="DELETE") and broker.said("/config")[-2:] == ["", ""])


def test_tags_are_heard_under_espresenses_ids_and_one_that_never_is_shows(settings, start_api, broker, eventually):
    spellings = {  # ours, then the id and address that a node gives
        "ibeacon:e5ca1ade-f007-ba11-0000-000000000000:1:2": (TAG, "5a0000000001"),
        "eddystone:00010203040506070809:0a0b0c0d0e0f": ("eddy:0001020304040506070809-0a0b0c0d0e0f", "c00000000002"),
        "c0:00:00:00:00:03": ("tile:c00000000003", "c00000000003"),
        "c0:00:00:00:00:04": ("known:c00000000004", "c00000000004"),
        "c0:00:00:00:00:05": ("name:keys", "c00000000005"),
    }
    create_site(settings, Site(name="home", mqtt=broker.url))
    with opened(settings) as database:
        for tag in (*spellings, "c0:00:00:00:00:99"):
            enrol_tag(database, "home", tag, None)
        ignore_anchor(database, "home", "Car")
        api = start_api()
        eventually(lambda: broker.said("home/status") == ["online"])
        for node in ("car", "hall"):
            for name, address in spellings.values():
                broker.client.publish(f"espresense/devices/{name}/{node}", json.dumps({"mac": address, "rssi": -60}))

        def unheard():
            return [tag for tag, at_s in api("collectors", site="home").json()["tags_heard"].items() if at_s is None]

        eventually(lambda: unheard() == ["c0:00:00:00:00:99"])
        assert database.execute("SELECT DISTINCT receiver FROM readings").fetchall() == [("hall",)]


def test_the_links_state_is_shown_and_its_password_never(settings, start_api, broker, eventually, caplog):
    def link_says(state, words):
        link = api("collectors", site="home").json()["mqtt"]
        assert "p@ss" not in link["text"]
        return link["state"] == state and words in link["text"]

    with pytest.raises(InputError, match="USER:PASSWORD@HOST") as refusal:
        with_changes(Site(name="home"), {"mqtt": f"{broker.url}/topic"})
    create_site(settings, Site(name="home", mqtt=broker.url.replace("w/rd", "wrong")))
    api = start_api()
    eventually(lambda: link_says("failed", "refuses the user name or password"))
    change_site(settings, "home", lambda site: with_changes(site, {"mqtt": broker.url}))
    eventually(lambda: link_says("connected", f"127.0.0.1:{broker.port}"))
    broker.stop()
    eventually(lambda: link_says("failed", "cannot be reached: Connection refused"))
    assert "p@ss" not in caplog.text + str(refusal.value)
