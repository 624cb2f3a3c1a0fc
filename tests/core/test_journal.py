from radiofix.store.journal import Decision


def test_an_account_with_no_name_is_recorded_by_its_number(monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("os.getuid", lambda: 54321)
    assert Decision(version=1, action="promoted", reason="").who == "user 54321"
