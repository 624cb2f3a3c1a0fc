"""Files behave alike in the home and in S3."""

import time

import pytest

from radiofix.errors import NotFoundError, UnreachableError
from radiofix.serving.known_sites import known_sites
from radiofix.settings import Settings
from radiofix.store.files import (
    copy_files,
    files_under,
    on_disk,
    read_document,
    remove_files,
    replacing,
    write_document,
)
from radiofix.store.sites import Site, load_site, save_site, site_exists, site_folder, site_names


@pytest.fixture(params=["settings", "large_settings"])
def either(request):
    return request.getfixturevalue(request.param)


def test_files_are_whole_or_absent_and_come_back_as_written(either, tmp_path):
    assert site_names(either) == []
    save_site(either, Site(name="a"))
    save_site(either, Site(name="ab"))
    folder = site_folder(either, "a")
    with pytest.raises(ZeroDivisionError), replacing(folder / "site.json") as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    write_document(folder / "site.json", Site(name="a", dwell_s=1), only_if_absent=True)
    assert (site_names(either), load_site(either, "a")) == (["a", "ab"], Site(name="a"))

    (tmp_path / "report/deep").mkdir(parents=True)
    (tmp_path / "report/deep/page one.html").write_text("seen")
    copy_files(tmp_path / "report", folder / "checks")
    assert files_under(folder) == ["checks/deep/page one.html", "site.json"]
    with on_disk(folder / "checks") as checks, on_disk(folder / "site.json") as site:
        assert ((checks / "deep/page one.html").read_text(), read_document(site, Site).name) == ("seen", "a")
    remove_files(folder)
    assert site_names(either) == ["ab"]
    with pytest.raises(NotFoundError):
        load_site(either, "a")


def test_a_missing_bucket_is_named(large_settings):
    with pytest.raises(UnreachableError, match="bucket that does not exist"):
        load_site(Settings.load(storage_url="s3://absent"), "a")


def test_the_api_keeps_a_site_that_the_storage_no_longer_lists(large_settings, eventually):
    save_site(large_settings, Site(name="a", keep_scans_days=900))
    known = known_sites(large_settings)
    remove_files(site_folder(large_settings, "a"))
    save_site(large_settings, Site(name="b"))
    eventually(lambda: "b" in known.names())
    assert known.load_or_new("a").keep_scans_days == 900


def test_storage_that_is_down_is_an_error_and_the_api_keeps_what_it_knew(large_settings, stores, eventually):
    save_site(large_settings, Site(name="a"))
    known = known_sites(large_settings)
    save_site(large_settings, Site(name="a", dwell_s=7))
    eventually(lambda: known.load("a").dwell_s == 7)
    stores.control("stop", "s3")
    try:
        for ask in (lambda: site_exists(large_settings, "a"), lambda: site_names(large_settings)):
            with pytest.raises(UnreachableError, match="RADIOFIX_STORAGE_URL"):
                ask()
        started_s = time.monotonic()
        assert known.load("a").dwell_s == 7 and time.monotonic() - started_s < 0.2
        with pytest.raises(UnreachableError):
            known.load("b")
    finally:
        stores.control("start", "s3")
