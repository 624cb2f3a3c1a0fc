"""A version as one zip file, which another installation can import and any ONNX runtime can run."""

import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

import msgspec

from radiofix.errors import InputError, RadiofixError, RefusedError
from radiofix.flows.datasets.manifests import current_dataset, load_readings
from radiofix.flows.datasets.scans import to_tracks
from radiofix.flows.training.recipes import RECIPE_FILE, Recipe, recipe_of
from radiofix.flows.training.registry import GATE, Registry
from radiofix.flows.versions import promotion
from radiofix.flows.versions.lineage import LEARNED_FILE, learned_tracks
from radiofix.models.evaluation.metrics import measure
from radiofix.models.inference.card import CARD_FILE, with_successors
from radiofix.models.inference.locator import ALL_CORES, Locator
from radiofix.registry.versions import FILES
from radiofix.runtime.frameworks import MODEL_FILES
from radiofix.settings import Settings
from radiofix.store.files import Stamped, read_document, replacing
from radiofix.store.journal import Decision
from radiofix.store.sites import create_site
from radiofix.types.sites import Site

ORIGIN_FILE = "origin.json"
MAX_BYTES = 2_000_000_000  # unpacked; ONNX itself holds a graph to 2 GB
MAX_FILES = 20


class Origin(Stamped, frozen=True):
    site: str
    version: int
    code_version: str
    recipe: Recipe
    learned: list[str]  # the ids of its training tracks, which another installation's gate must not judge it on


def export_version(registry: Registry, number: int | None, out: Path) -> int:
    version = registry.version(number)
    with registry.downloaded(version.version) as model, replacing(out) as draft:
        learned = sorted(learned_tracks(registry, version))
        origin = Origin(registry.site, version.version, version.code_version, recipe_of(registry, version), learned)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(with_successors(model / FILES, registry.config.successors).iterdir()):
                archive.write(file, file.name)
            archive.writestr(ORIGIN_FILE, msgspec.json.encode(origin))
    return version.version


def import_version(settings: Settings, site: str, file: Path, promote: bool) -> Decision:
    """Register it, and put it to this site's gate as a newly trained version is. The site is made if it is new."""
    from radiofix.flows.pyfunc import save_pyfunc

    with tempfile.TemporaryDirectory() as scratch:
        files, model = Path(scratch) / MODEL_FILES, Path(scratch) / "model"
        origin, locator = _unpack(file, files)
        create_site(settings, Site(name=site), exist_ok=True)
        registry, dataset, recipe = Registry(settings, site), current_dataset(settings, site), origin.recipe
        with registry.run(f"import {recipe.method}") as run:
            run.log_parameters({"method": recipe.method, **recipe.settings})
            run.log_text(msgspec.json.encode(recipe).decode(), RECIPE_FILE)
            run.log_text(msgspec.json.encode(origin.learned).decode(), LEARNED_FILE)
            if unseen := [track for track in dataset.split("gate") if track.id not in set(origin.learned)]:
                tracks = to_tracks(load_readings(settings, site, unseen), locator.card.bin_s)[0]
                run.log_metrics([measure(locator.follow(tracks), tracks).known()], GATE)
            save_pyfunc(with_successors(files, registry.config.successors), model)
            tags = {
                "method": recipe.method,
                "dataset": dataset.hash,  # that of its figures
                "seed": str(recipe.settings.get("seed", 0)),
                "recipe": recipe.digest,
                "code_version": origin.code_version,
                "imported_from": f"{origin.site}, version {origin.version}",
            }
            version = registry.register(run, model, tags)
    try:
        return promotion.offer(registry, version, promote)
    except RefusedError as error:
        raise RefusedError(f"Version {version} is registered, and not promoted. {error}") from None


def _unpack(file: Path, folder: Path) -> tuple[Origin, Locator]:
    """Only graphs and JSON are taken, each by its bare name. Nothing in the file is run but by ONNX Runtime."""
    not_ours = InputError(f"{file} is not a version that `radiofix export-model` wrote, or it is damaged.")
    folder.mkdir()
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if len(members) > MAX_FILES or not {ORIGIN_FILE, CARD_FILE} <= set(archive.namelist()):
                raise not_ours
            if sum(member.file_size for member in members) > MAX_BYTES:
                raise InputError(f"{file} unpacks to more than {MAX_BYTES / 1e9:.0f} GB, which no version does.")
            for member in members:
                name = Path(member.filename)
                if name.name != member.filename or name.suffix not in (".onnx", ".json"):
                    raise not_ours
                with archive.open(member) as source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise not_ours from None
    origin = read_document(folder / ORIGIN_FILE, Origin)
    (folder / ORIGIN_FILE).unlink()
    try:
        return origin, Locator(folder, threads=ALL_CORES)
    except RadiofixError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise InputError(f"The model in {file} does not load: {error}") from None
