"""The manual's commands and programs are run as they are written, on a small simulated survey."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from radiofix.runtime.ports import claim_port
from radiofix.simulation.office import office_radio
from radiofix.simulation.radio import STOREY_M

ROOT = Path(__file__).parents[2]
# In an order in which each page finds what it speaks of.
FIRST = ["README.md", "docs/surveys.md", "docs/models.md", "docs/retraining.md", "docs/zones.md"]
PAGES = [*FIRST, *sorted({f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - {*FIRST})]
# These need a radio, the internet or a second installation, take minutes, or run until stopped. Their usage is checked
# here, and they have tests of their own.
USAGE_ONLY = re.compile(
    r"(up|serve|demo|worker|mlflow|prefect|restore|enrol|collect|survey|doctor|reproduce"
    r"|exclude \S+ --area|data fetch|import-model)\b"
)
IN_COMPOSE = "docker compose run --rm cli"  # these too, since they need a container engine
BEFORE = {  # what the text around a command takes as done
    'promote office 3 --reason "new wing"': ["promote office 3 --force"],
    "train home": ["ingest home walks"],
}
ROOM = {"type": "Polygon", "coordinates": [[[-0.0685, 39.9926], [-0.0684, 39.9926], [-0.0684, 39.9927]]]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def commands(page, program="radiofix"):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = (re.match(rf"(?:\w+=\$\(|\w+=\S+ )*{program} ([^#&)]*)", line) for line in lines)
    return [command[1].strip() for command in found if command]


@pytest.fixture(scope="module")
def files(tmp_path_factory, office_files):
    """The files that the manual names."""
    folder, walks = tmp_path_factory.mktemp("manual"), sorted(office_files.iterdir())
    for name, part in {"walks": walks[:8], "extra": walks[8:10], "test-walks": walks[10:]}.items():
        (folder / name).mkdir()
        for walk in part:
            shutil.copy(walk, folder / name)
    shutil.make_archive(folder / "extra", "zip", folder / "extra")
    (folder / "walks" / walks[0].name).rename(folder / "walks" / "walk-17.csv")
    for name in ("recording.csv", "walk.csv"):
        shutil.copy(walks[-1], folder / name)
    for public in (folder / "wifi220", folder / "mall"):
        public.mkdir()
        (public / "train").symlink_to(folder / "walks")
        (public / "val").symlink_to(folder / "test-walks")
    (folder / "devices.csv").write_text("device,name,type,owner\nc3:00:00:1a:2b:3c,Pump 12,pump,ICU\n")
    places = ([one.id, *one.xyz_m, int(one.xyz_m[2] // STOREY_M)] for one in office_radio().anchors)
    (folder / "anchors.csv").write_text("\n".join(["anchor,x,y,z,floor", *(",".join(map(str, row)) for row in places)]))
    room = {"type": "Feature", "geometry": ROOM, "properties": {"name": "store"}}
    (folder / "rooms.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [room]}))
    return folder


def test_every_command_and_program_of_the_manual_runs(home, files, webhook):
    stand_ins = {
        r"webhook=\S+": f"webhook={webhook.url}",
        r" https://example.org/hooks/\S+": f" {webhook.url}",
        r"broker.local:1883": f"127.0.0.1:{claim_port('127.0.0.1', 0)}",
        "OLD_ID": office_radio().anchors[0].id,
        r"--minutes 30": "--trials 2",
    }
    send = "import radiofix; radiofix.Client().send('office', pandas.read_csv('walk.csv'), device='cart-7')"
    steps = [{"arguments": ["site", "create", name], "run": True} for name in ("office", "hall")] + [{"program": send}]
    for page in PAGES:
        for written in commands(page):
            for command in [*BEFORE.get(written, ()), written]:
                for pattern, text in stand_ins.items():
                    command = re.sub(pattern, text, command)
                steps.append({"page": page, "arguments": shlex.split(command), "run": not USAGE_ONLY.match(command)})
        steps += [{"page": page, "arguments": shlex.split(one), "run": False} for one in commands(page, IN_COMPOSE)]
        steps += [{"page": page, "program": program} for program in blocks(page, "python")]
    assert len(steps) > 60
    reader = [sys.executable, Path(__file__).with_name("manual_reader.py")]
    with home.start("serve") as up:
        environment = home.environment | {"RADIOFIX_URL": up.urls["api"]}
        done = subprocess.run(
            reader, input=json.dumps(steps), env=environment, cwd=files, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr[-6000:]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_of_the_manual_leads_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
