"""The part of a site's settings that a packaged Bento carries, so that it answers as the API does."""

import hashlib
from functools import partial
from pathlib import Path

import msgspec

from radiofix.settings import Settings
from radiofix.store.files import Stamped, read_document, write_document
from radiofix.store.installation import bundle_digest, note_bundle_digest
from radiofix.store.sites import change_site, create_site, site_exists
from radiofix.types.sites import Site

SITE_FILE = "site.json"
# Those that shape an answer. Webhooks and brokers stay behind: their addresses are secrets, and an image travels.
CARRIED = ("zones", "tie", "successors", "max_speed_m_s", "stale_after_s", "zone_events", "zone_hold_s", "dwell_s")


class BundledSite(Stamped, frozen=True):
    site: Site


def bundle_site(site: Site, bundle: Path) -> None:
    write_document(bundle / site.name / SITE_FILE, BundledSite(_with_carried(site, Site(name=site.name))))


def install_bundled_sites(settings: Settings, bundle: Path) -> None:
    """A newer Bento renews what an older one installed. A site that was made in any other way is left as it is."""
    for path in bundle.glob(f"*/{SITE_FILE}"):
        site, digest = read_document(path, BundledSite).site, hashlib.sha256(path.read_bytes()).hexdigest()
        if site_exists(settings, site.name) and bundle_digest(settings, site.name) in (None, digest):
            continue
        create_site(settings, site, exist_ok=True)
        change_site(settings, site.name, partial(_with_carried, site))
        note_bundle_digest(settings, site.name, digest)


def _with_carried(source: Site, target: Site) -> Site:
    return msgspec.structs.replace(target, **{name: getattr(source, name) for name in CARRIED})
