"""A browser's session, and the console's own files."""

import re
from contextlib import closing

import pytest

from radiofix.db.connections import connect
from radiofix.serving.http import sessions
from radiofix.serving.http.pages import CONSOLE_FOLDER
from radiofix.store.access.tokens import Role

CONSOLE = {"x-radiofix-console": "1", "sec-fetch-site": "same-origin"}
ZONE = {"name": "lab", "outline": [[0, 0], [4, 0], [4, 4]]}


def sign_in(api, headers=CONSOLE, **body):
    return api("/v1/session", body, token="", headers=headers)


def cookie(reply):
    return {"cookie": reply.headers["set-cookie"].partition(";")[0]}


def link_code(api):
    return api("/v1/links", {"url": "https://maps.example/#/office/survey"}).json()["url"].partition("?code=")[2]


def test_the_cookie_is_hidden_from_scripts_and_other_sites_and_holds_on_any_worker(new_api, start_api):
    reply = sign_in(new_api, token=f"{new_api.admin}\n")
    assert re.fullmatch(r"radiofix=[\w-]{32}; Path=/v1; HttpOnly; SameSite=Strict", reply.headers["set-cookie"])
    assert new_api.admin not in reply.text + reply.headers["set-cookie"]
    assert start_api()("zones", ZONE, token="", headers=CONSOLE | cookie(reply)).status_code == 200
    behind_tls = sign_in(new_api, CONSOLE | {"origin": "https://maps.example"}, token=new_api.admin)
    assert behind_tls.headers["set-cookie"].endswith("; Secure")


@pytest.mark.parametrize(
    "headers",
    [{}, {"sec-fetch-site": "same-origin"}, *(CONSOLE | {"sec-fetch-site": s} for s in ("same-site", "cross-site"))],
)
def test_another_page_can_neither_use_a_session_nor_start_or_end_one(new_api, headers):
    sent = headers | cookie(sign_in(new_api, token=new_api.admin))
    assert new_api("zones", ZONE, token="", headers=sent).status_code == 403
    assert sign_in(new_api, headers, token=new_api.admin).status_code == 403
    assert new_api("/v1/session", method="DELETE", token="", headers=sent).status_code == 403
    assert new_api("/v1/sites/office").json()["zones"] == []


def test_a_readers_session_changes_nothing_and_a_collector_gets_none(new_api):
    session = CONSOLE | cookie(sign_in(new_api, token=new_api.token(Role.READER)))
    assert new_api("devices", token="", headers=session).status_code == 200
    assert new_api("zones", ZONE, token="", headers=session).status_code == 403
    refused = [sign_in(new_api, token=token) for token in (new_api.token(Role.COLLECTOR), "wrong", "a; Path=/", None)]
    assert [(one.status_code, "set-cookie" in one.headers) for one in refused] == [
        (n, False) for n in (403, 401, 422, 401)
    ]


def test_past_the_limit_the_oldest_session_ends_and_none_stores_a_token(either_database, new_api, monkeypatch):
    monkeypatch.setattr("radiofix.store.access.sessions.MAX_SESSIONS", 2)
    cookies = [cookie(sign_in(new_api, token=new_api.admin)) for _ in range(3)]
    assert [new_api("devices", token="", headers=one).status_code for one in cookies] == [401, 200, 200]
    stored = str(new_api.worker.recorder.database.execute("SELECT * FROM sessions").fetchall())
    assert new_api.admin not in stored and cookies[2]["cookie"].partition("=")[2] not in stored


def test_a_link_signs_in_once_and_only_in_time_and_stores_no_token(new_api, settings, monkeypatch):
    code = link_code(new_api)
    with closing(connect(settings)) as database:
        stored = str(database.execute("SELECT * FROM invitations").fetchall())
    assert new_api.admin not in stored and code not in stored
    assert new_api("/v1/enrol", {"secret": code, "name": "pi"}, token="").status_code == 401
    assert sign_in(new_api, code=code).json()["grant"]["role"] == "admin"
    assert sign_in(new_api, code=code).status_code == 401
    monkeypatch.setattr(sessions, "LINK_S", -1)
    assert "used or expired" in sign_in(new_api, code=link_code(new_api)).json()["detail"]


def test_the_consoles_files_run_under_a_strict_policy_and_name_no_other_host(new_api):
    page = new_api("/", token="")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert {new_api(path, token="").status_code for path in re.findall(r'"(/console/.*?)"', page.text)} == {200}
    assert new_api("/", token="", headers={"if-none-match": page.headers["etag"]}).status_code == 304
    assert new_api("/console/..%2Fpages.py", token="").status_code == 404
    source = "".join(path.read_text() for path in CONSOLE_FOLDER.rglob("*") if path.is_file())
    assert set(re.findall(r"https?://[\w.]+", source)) == {"http://www.w3.org"}  # SVG's namespace
    assert not re.search(r"innerHTML|outerHTML|insertAdjacentHTML|bindPopup|bindTooltip", source)


def test_traffic_counts_requests_by_route(new_api):
    def count():
        return new_api("/v1/traffic").json()["routes"].get("locate", {"within": [0]})["within"][-1]

    before = count()
    new_api("locate", {"tracks": []})
    assert count() == before + 1
