"""Every route of the real server, with every role and with none."""

import subprocess
import sys
from collections import defaultdict
from contextlib import closing

import httpx
import pytest

from radiofix.db.connections import connect
from radiofix.serving.routes import ROUTES
from radiofix.settings import Settings
from radiofix.store.access.tokens import Role, create_token, revoke_token
from radiofix.store.sites import Site, create_site

HTTP = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))
OPEN = ["/", "/console/main.js", "/console/leaflet.js", "/readyz", "/livez", "/healthz", "/openapi.json", "/docs.json"]
BENTOML_OWN = ["/schema.json", "/static_content/index.css", "/assets/main.js", "/health", "/locate"]
WRITES = {"scans", "readings", "orders", "heartbeat", "visits", "visits/{id}", "devices/{device}/heard"}
READS = {"devices", "devices/{device}/history", "stream", "events", "history", "collectors", "coverage", "health"}
READS |= {"/v1/session", "/v1/sites", "/v1/sites/{site}", "plans/{floor}/picture", "checks/{survey}/{page}"}
READS |= {"models", "models/{version}/comparison", "schedule", "visits", "jobs", "jobs/{id}"}
READS |= {"devices/{device}", "stays", "report"}
READS |= {"/v1/methods"}
READS |= {"anchors"}
OF_ALL_SITES = {("GET", "/v1/traffic")}  # which no token that is held to one site may call
SCHEMATHESIS = """
parameters = {"path.site" = "fuzzed"}

[[operations]]
include-name = "POST /v1/sites/{site}/jobs"
parameters = {"path.site" = "bare"}
"""
MAY = {
    Role.COLLECTOR: {(route.method, route.path) for route in ROUTES if route.path in {"locate", *WRITES}}
    - {("GET", "visits")},
    Role.READER: {("POST", "locate"), ("POST", "/v1/links"), *(("GET", path) for path in READS)},
    Role.ADMIN: {(route.method, route.path) for route in ROUTES} - OF_ALL_SITES,
}


@pytest.fixture(scope="module")
def database(platform):
    create_site(Settings(platform.path), Site(name="guarded"))
    with closing(connect(Settings(platform.path))) as database:
        yield database


def status(platform, token, method, path):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    with HTTP.stream(
        method, platform.urls["api"] + path, headers=headers, json={} if method in ("POST", "PUT", "PATCH") else None
    ) as reply:
        return reply.status_code


def path_of(route, name):
    return route.full_path.format_map(defaultdict(lambda: name, site="guarded"))


def test_each_role_reaches_its_own_routes_and_no_others(platform, database):
    tokens = {role: create_token(database, role, "guarded")[0] for role in Role}
    elsewhere = create_token(database, Role.ADMIN, "elsewhere")[0]
    for route in (route for route in ROUTES if route.roles):
        call = route.method, path_of(route, "1")
        assert [status(platform, token, *call) for token in (None, "wrong")] == [401, 401], call
        assert "{site}" not in route.full_path or status(platform, elsewhere, *call) == 403, call
        for role, token in tokens.items():
            allowed = (200, 404, 422) if (route.method, route.path) in MAY[role] else (403,)
            assert status(platform, token, route.method, path_of(route, role)) in allowed, (role, call)
    for token in (None, *tokens.values()):
        assert {status(platform, token, "GET", path) for path in OPEN} == {200}
        assert {status(platform, token, method, path) for path in BENTOML_OWN for method in ("GET", "POST")} == {404}
    assert [status(platform, token, "GET", "/metrics") for token in (None, tokens[Role.ADMIN])] == [401, 403]
    metrics = HTTP.get(f"{platform.urls['api']}/metrics", headers={"authorization": f"Bearer {platform.token}"})
    assert 'radiofix_request_seconds_count{route="devices",status="403"}' in metrics.text
    logs = "".join(path.read_text() for path in (platform.path / "logs").iterdir())
    assert not any(token in logs for token in (*tokens.values(), platform.token))


def test_a_revoked_token_stops_working(platform, database, eventually):
    token, grant = create_token(database, Role.READER)
    assert status(platform, token, "GET", "/v1/sites/guarded/devices") == 200
    revoke_token(database, grant.id)
    assert eventually(lambda: status(platform, token, "GET", "/v1/sites/guarded/devices") == 401)


def test_schemathesis_finds_no_server_error(platform, office_files, tmp_path, eventually):
    platform.run("train", "fuzzed", *sorted(office_files.iterdir())[:6], "--model", "wknn")
    platform.run("site", "create", "bare")  # where the trainings that it orders end at once, for want of a survey
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
    options = [
        "--checks=not_a_server_error,response_schema_conformance",
        "--phases=coverage,fuzzing",
        "--max-examples=15",
        "--seed=1",
        "--request-timeout=120",
    ]
    options += [
        "--exclude-path-regex=stream$",
        f"--header=Authorization: Bearer {platform.token}",
        "--suppress-health-check=all",
    ]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{platform.urls['api']}/openapi.json", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout.partition("= FAILURES =")[2][:4000] + done.stderr[-2000:]
    assert HTTP.get(
        f"{platform.urls['api']}/v1/sites/fuzzed/devices", headers={"authorization": f"Bearer {platform.token}"}
    ).json()["devices"]
