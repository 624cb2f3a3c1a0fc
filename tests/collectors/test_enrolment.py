import shutil

import pytest

from radiofix.collectors.upload.enrolment import is_enrolled, redeem_code
from radiofix.errors import ApiError, InputError, RefusedError, UnreachableError
from radiofix.serving.launch.certificates import certificate_files
from radiofix.settings import Settings


def test_a_code_works_once_however_it_is_typed_and_the_token_stays_private(server, settings):
    code = server.invite()
    enrolment = redeem_code(
        settings, f"localhost:{server.port}", code.upper().replace("-", " ").replace("O", "0"), "pi"
    )
    assert (enrolment.site, enrolment.certificate_pem) == ("lab", server.certificate.read_text())
    assert {path.stat().st_mode & 0o77 for path in (server.key, settings.home / "collector/enrolment.json")} == {0}
    for spent in (code, server.invite(lasts_s=-1)):
        with pytest.raises(ApiError, match="used or expired"):
            redeem_code(settings, server.url, spent, "other")


@pytest.mark.usefixtures("either_database")
def test_a_name_is_taken_over_only_by_a_code_issued_for_it(server, settings, eventually, is_refused):
    first, code = redeem_code(settings, server.url, server.invite(), "raspberrypi"), server.invite()
    with pytest.raises(ApiError, match="another --name"):
        redeem_code(settings, server.url, code, "raspberrypi")
    assert redeem_code(settings, server.url, code, "second").name == "second"
    assert len(server.rows("SELECT * FROM tokens")) == 2
    server.enrol(settings, "raspberrypi")
    assert "revoked" in eventually(lambda: is_refused(first))


def test_a_server_with_another_certificate_gets_neither_the_code_nor_the_token(server, settings, tmp_path):
    enrolment, code = server.enrol(settings), server.invite()
    server.stop()
    server.certificate, server.key = certificate_files(Settings.load(home=str(tmp_path / "other")))
    server.start()
    with enrolment.client() as client, pytest.raises(UnreachableError, match="certificate"):
        client.orders("lab")
    shutil.rmtree(settings.home)
    with pytest.raises(UnreachableError, match="certificate"):
        redeem_code(settings, server.url, code, "other")
    assert not is_enrolled(settings) and len(server.rows("SELECT * FROM invitations")) == 1


def test_plain_http_is_for_loopback_alone(server, settings, monkeypatch):
    monkeypatch.setattr("radiofix.collectors.upload.enrolment.Client", lambda *_, **__: pytest.fail("it made a call"))
    with pytest.raises(RefusedError, match="in the clear"):
        redeem_code(settings, "http://server.invalid:3000", server.invite(), "pi")


@pytest.mark.parametrize(
    ("url", "code"), [("ftp://127.0.0.1", "a" * 32), ("https://", "a" * 32), ("127.0.0.1", "abcd")]
)
def test_a_mistyped_address_or_code_is_named(settings, url, code):
    with pytest.raises(InputError, match="is not a"):
        redeem_code(settings, url, code, "pi")
