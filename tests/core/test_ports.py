import pytest

from radiofix.errors import RadiofixError
from radiofix.runtime import ports
from radiofix.runtime.ports import claim_port


def test_two_starts_that_prefer_one_port_get_different_ones_before_either_listens():
    first = claim_port("127.0.0.1", 0)
    assert claim_port("127.0.0.1", first, or_any=True) != first
    assert claim_port("127.0.0.1", first) == first  # whoever names it alone is the server that it was kept for


def test_a_spare_port_is_given_out_once(monkeypatch):
    monkeypatch.setattr(ports, "SPARE", [claim_port("127.0.0.1", 0)])
    monkeypatch.setattr(ports, "TRIES", 1)
    with pytest.raises(RadiofixError, match="in use"):
        claim_port("127.0.0.1", 0)
