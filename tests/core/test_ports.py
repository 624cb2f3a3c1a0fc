from radiofix.runtime.ports import claim_port


def test_two_starts_that_prefer_one_port_get_different_ones_before_either_listens():
    preferred = claim_port("127.0.0.1", 0)
    first, second = (claim_port("127.0.0.1", preferred, or_any=True) for _ in range(2))
    assert first == preferred != second
