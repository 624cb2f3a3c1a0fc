import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from radiofix.errors import RefusedError, UnreachableError
from radiofix.flows.studies.fetching import SOURCES, _cut, fetch

# Each survey's folders, as the upstream repositories list them at the pinned commits.
UPSTREAM = {
    "wifi220": {"train": "data/train", "val": "data/val"},
    "wifine": {"train": "train", "val": "val"},
    "tetam": {"set_1": "hst/set_1", "set_2": "hst/set_2", "tracks": "trk"},
    "mall": {"train": "data/site1", "val": "data/site1"},
}


@pytest.fixture
def mirror(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def files(folder, parts):
    return {path.relative_to(folder).parts for part in parts for path in (folder / part).rglob("*") if path.is_file()}


def publish(www, name, folder, spoil=b""):
    """The survey as an archive of its repository."""
    path = www / SOURCES[name].repository / "tar.gz" / SOURCES[name].commit
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w") as tar:
        for part, *rest in sorted(files(folder, UPSTREAM[name])):
            file, inside = folder.joinpath(part, *rest), "/".join([UPSTREAM[name][part], *rest])
            member, content = tarfile.TarInfo(f"repository/{inside}"), file.read_bytes() + spoil
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize("name", UPSTREAM)
def test_each_survey_matches_its_checksum(name, survey, mirror, tmp_path):
    publish(tmp_path / "www", name, survey(name))
    folder = fetch(name, tmp_path / "data", mirror)
    assert files(folder, ["."]) == files(survey(name), UPSTREAM[name])


def test_uji_comes_as_a_zip(survey, mirror, tmp_path):
    (path := tmp_path / "www" / "static/public/310/ujiindoorloc.zip").parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as archive:
        for file in survey("uji").glob("*.csv"):
            archive.write(file, f"UJIndoorLoc/{file.name}")
    assert files(fetch("uji", tmp_path / "data", mirror), ["."]) == {("trainingData.csv",), ("validationData.csv",)}


def test_a_trace_loses_the_names_of_networks_and_unused_sensors():
    trace = b"#\tstartTime:1\n2\tTYPE_WIFI\tAnn's home\taa\t-50\n3\tTYPE_GYROSCOPE_UNCALIBRATED\t1\n"
    assert _cut(Path("walk.txt"), trace) == b"#\tstartTime:1\n2\tTYPE_WIFI\t\taa\t-50\n"


def test_a_missing_or_altered_download_leaves_nothing(survey, mirror, tmp_path):
    with pytest.raises(UnreachableError, match="404"):
        fetch("wifi220", tmp_path / "data", mirror)
    publish(tmp_path / "www", "wifi220", survey("wifi220"), spoil=b"\n")
    with pytest.raises(RefusedError, match="checksum"):
        fetch("wifi220", tmp_path / "data", mirror)
    assert list((tmp_path / "data").iterdir()) == []
