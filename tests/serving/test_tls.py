import pytest

from radiofix.serving.launch import servers
from radiofix.settings import Settings


@pytest.mark.parametrize(
    ("host", "tls", "scheme"),
    [("127.0.0.1", None, "http"), ("0.0.0.0", None, "https"), ("::1", True, "https"), ("0.0.0.0", False, "http")],
)
def test_the_api_speaks_tls_on_any_address_but_loopback(settings, monkeypatch, host, tls, scheme):
    monkeypatch.setattr(servers, "claim_port", lambda _, port: port)
    server = servers.api_server(Settings.load(host=host, tls=tls))
    assert server.url.startswith(f"{scheme}://") and servers.announced_url(settings).startswith(f"{scheme}://")
    assert any("--ssl-keyfile" in argument for argument in server.arguments) == (scheme == "https")
