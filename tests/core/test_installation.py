"""An installation's name on servers that it shares, and what a Bento installs."""

import shutil

from msgspec.structs import replace

from radiofix.db.connections import opened
from radiofix.serving.bundles import bundle_site, install_bundled_sites
from radiofix.settings import Settings
from radiofix.store.installation import name_in
from radiofix.store.sites import Site, create_site, load_site


def named(settings):
    """The name, and what had to be moved to it."""
    moves = []
    return name_in(settings, "prefect", lambda *move: moves.append(move)), moves


def test_a_name_is_remembered_and_its_things_follow_a_change_once(settings):
    drawn, moves = named(settings)
    assert (named(settings), moves) == ((drawn, []), [])
    assert named(replace(settings, environment="staging")) == ("staging", [(drawn, "staging")])
    assert named(settings) == ("staging", [])


def test_a_copied_home_takes_nothing_from_the_original(settings, tmp_path):
    named(replace(settings, environment="production"))
    unnamed, given = (Settings(shutil.copytree(settings.home, tmp_path / copy)) for copy in ("a", "b"))
    name, moves = named(unnamed)
    assert (name == "production", moves) == (False, [])
    assert named(replace(given, environment="staging")) == ("staging", [])


def test_an_upgraded_home_takes_its_unnamed_deployments_along(settings):
    with opened(settings) as database:
        database.execute("INSERT INTO installation VALUES ('prefect', '')")  # as the upgrade from format 1 leaves it
    assert named(replace(settings, environment="production")) == ("production", [("", "production")])


def test_a_bento_renews_its_own_site_and_leaves_any_other_and_the_secrets(settings, tmp_path):
    create_site(settings, Site(name="real", stale_after_s=1.0))
    for stale_after_s in (10.0, 20.0):
        for name in ("real", "packaged"):
            bundle_site(Site(name=name, stale_after_s=stale_after_s, webhook="https://chat.example/key"), tmp_path)
        install_bundled_sites(settings, tmp_path)
        assert [load_site(settings, name).stale_after_s for name in ("real", "packaged")] == [1.0, stale_after_s]
    assert "chat.example" not in (tmp_path / "packaged" / "site.json").read_text()
