"""Files behave alike in the home and in S3."""

import pytest

from radiofix.errors import RadiofixError, UnreachableError
from radiofix.settings import Settings
from radiofix.store.files import (
    Stamped,
    copy_files,
    files_under,
    on_disk,
    read_document,
    remove_files,
    replacing,
    write_document,
)
from radiofix.store.sites import Site, load_site, save_site, site_folder


@pytest.fixture(params=["settings", "large_settings"])
def either(request):
    return request.getfixturevalue(request.param)


class Note(Stamped, frozen=True):
    text: str


def test_files_are_whole_or_absent_and_come_back_as_written(either, tmp_path):
    folder = site_folder(either, "a")
    write_document(folder / "note.json", Note("first"))
    write_document(site_folder(either, "ab") / "note.json", Note("other"))
    with pytest.raises(ZeroDivisionError), replacing(folder / "note.json") as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    write_document(folder / "note.json", Note("second"), only_if_absent=True)

    (tmp_path / "report/deep").mkdir(parents=True)
    (tmp_path / "report/deep/page one.html").write_text("seen")
    copy_files(tmp_path / "report", folder / "checks")
    assert files_under(folder) == ["checks/deep/page one.html", "note.json"]
    with on_disk(folder / "checks") as checks, on_disk(folder / "note.json") as note:
        assert ((checks / "deep/page one.html").read_text(), read_document(note, Note).text) == ("seen", "first")
    remove_files(folder)
    assert files_under(folder.parent) == ["ab/note.json"]


def test_each_kind_of_document_has_its_own_format(tmp_path):
    class Later(Note, frozen=True, kw_only=True):
        format_version: int = 2

    write_document(tmp_path / "note.json", Later("new"))
    assert read_document(tmp_path / "note.json", Later).text == "new"
    with pytest.raises(RadiofixError, match="has format 2; this radiofix reads up to 1"):
        read_document(tmp_path / "note.json", Note)


def test_a_missing_bucket_is_named(large_settings):
    with pytest.raises(UnreachableError, match="bucket that does not exist"):
        read_document(site_folder(Settings.load(storage_url="s3://absent"), "a") / "note.json", Note)


def test_storage_that_is_down_is_an_error_and_sites_do_without_it(large_settings, stores):
    save_site(large_settings, Site(name="a", dwell_s=7))
    stores.control("stop", "s3")
    try:
        with pytest.raises(UnreachableError, match="RADIOFIX_STORAGE_URL"):
            (site_folder(large_settings, "a") / "note.json").exists()
        assert load_site(large_settings, "a").dwell_s == 7
    finally:
        stores.control("start", "s3")
