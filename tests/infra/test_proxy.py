"""The Caddyfile, on free ports of loopback, before a real API."""

import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx

from radiofix import Client
from radiofix.client.pinning import trusting
from radiofix.collectors.upload.enrolment import redeem_code
from radiofix.db.connections import connect
from radiofix.runtime.ports import claim_port
from radiofix.serving.launch.certificates import certificate_files
from radiofix.serving.launch.invitations import issue_invitation
from radiofix.settings import Settings
from radiofix.store.access.tokens import Role, create_token
from radiofix.types.scans import DeviceScan


@contextmanager
def started(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_a_pi_pins_the_proxy_streams_pass_at_once_and_no_path_is_logged(
    infra, program, output, settings, monkeypatch, tmp_path, eventually
):
    caddy, api_port = program("caddy"), claim_port("127.0.0.1", 0)
    text = (infra / "Caddyfile").read_text()
    ports = {port: claim_port("127.0.0.1", 0) for port in re.findall(r"^:(\d+) ", text, re.MULTILINE)}
    text = re.sub(r"^:(\d+) {", lambda site: f":{ports[site[1]]} {{\nbind 127.0.0.1", text, flags=re.MULTILINE)
    text = text.replace("a api 3000", f"a localhost {api_port}").replace(" /tls/", f" {settings.home}/tls/")
    (tmp_path / "Caddyfile").write_text(text.replace("lb_try_duration 5s", "lb_try_duration 50ms"))
    url, certificate = f"https://127.0.0.1:{ports['3000']}", certificate_files(settings)[0].read_text()
    monkeypatch.setenv("RADIOFIX_TLS", "false")
    monkeypatch.setenv("RADIOFIX_URL", url)
    with closing(connect(settings)) as database:
        token = create_token(database, Role.ADMIN)[0]
    radiofix, log = (sys.executable, "-m", "radiofix"), tmp_path / "log"
    output(*radiofix, "site", "create", "office")
    own_folders = os.environ | {"XDG_DATA_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}

    with (
        log.open("w") as errors,
        started(caddy, "run", cwd=tmp_path, env=own_folders, stderr=errors),
        Client(url, token, certificate_pem=certificate) as admin,
    ):
        with started(*radiofix, "serve", f"--port={api_port}"):
            eventually(admin.ready)
            invitation = issue_invitation(Settings.load(), "office", "cart", False, 1)
            pi = redeem_code(Settings(tmp_path / "pi"), invitation.url, invitation.code, "cart")
            assert (pi.url, pi.certificate_pem) == (url, certificate)

            reader = {"verify": trusting(certificate), "headers": {"authorization": f"Bearer {token}"}, "timeout": 60}
            with httpx.stream("GET", f"{url}/v1/sites/office/stream", **reader) as stream, pi.client() as client:
                client.send("office", [DeviceScan(device="cart", rssi={"a": -60})])
                assert '"cart"' in next(line for line in stream.iter_lines() if line.startswith("data:"))

        assert httpx.get(f"{url}/find3/{token}/now", **reader).status_code == 502
    assert '"status":502' in log.read_text() and token not in log.read_text()
