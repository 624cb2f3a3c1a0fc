"""The jobs that read an upload or change a site's dataset."""

import tempfile
from pathlib import Path

import msgspec

from radiofix.errors import InputError, RadiofixError
from radiofix.flows.datasets.manifests import accept_tracks, exclude_tracks
from radiofix.flows.ingest.survey_map import map_survey
from radiofix.flows.orchestration.reporting import Reporter
from radiofix.flows.orchestration.schedules import trigger
from radiofix.flows.readers.hints import Hints, parse_hints
from radiofix.flows.versions.lineage import exclusion_advice
from radiofix.progress import listener, note
from radiofix.settings import Settings
from radiofix.store.files import copy_files, remove_files
from radiofix.store.sites import load_site
from radiofix.store.surveys.survey_files import uploads_folder
from radiofix.types.upkeep import jobs


def carry_out(settings: Settings, site: str, order: jobs.SurveyOrder, reporter: Reporter) -> str:
    if isinstance(order, jobs.Exclude | jobs.Accept):
        return _mark_tracks(settings, site, order)
    note("Reading and checking the files.")
    upload = uploads_folder(settings, site) / order.upload
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "The upload"
        copy_files(upload, folder)
        # Of several files, those that are no surveys are passed over, as they are in a folder.
        paths = files if len(files := list(folder.glob("*"))) == 1 else [folder]

        def without_scratch(text: str) -> str:
            return text.replace(f"{folder}/", "").replace(f"{scratch}/", "")

        try:
            hints = parse_hints(order.columns, order.missing, order.units, order.sheets)
            if isinstance(order, jobs.Preview):
                return without_scratch(_preview(settings, site, paths, hints, reporter))
            outcome = _ingest(settings, site, paths, hints, reporter)
        except RadiofixError as error:  # the upload stays, so that it can be tried again with other hints
            raise InputError(without_scratch(str(error))) from None
    remove_files(upload)
    return without_scratch(outcome)


def _ingest(settings: Settings, site: str, paths: list[Path], hints: Hints, reporter: Reporter) -> str:
    from radiofix.flows.ingest.ingesting import ingest_flow

    notes: list[str] = []
    listener.set(lambda text, share: notes.append(text) if share is None else reporter.progress(text, share))
    ingested = ingest_flow(site, paths, hints=hints)
    map_survey(settings, site)
    reporter.result({"survey": ingested.report.name if ingested.report else None})
    return "\n".join([str(msgspec.structs.replace(ingested, report=None)), *notes])


def _preview(settings: Settings, site: str, paths: list[Path], hints: Hints, reporter: Reporter) -> str:
    from radiofix.flows.ingest.preview import preview

    previewed = preview(load_site(settings, site), paths, hints)
    reporter.result({"cell_m": previewed.cell_m, "cells": previewed.cells, "refusals": previewed.refusals})
    return str(previewed)


def _mark_tracks(settings: Settings, site: str, order: jobs.Exclude | jobs.Accept) -> str:
    if isinstance(order, jobs.Accept):
        done, (dataset, count) = "Accepted", accept_tracks(settings, site, order.names)
    else:
        done = "Took back" if order.undo else "Excluded"
        dataset, count = exclude_tracks(settings, site, order.names, order.undo)
    map_survey(settings, site)
    trigger(site, jobs.ON_DATA)
    return f"{done} {count} tracks. The survey now has {len(dataset.used)}. {exclusion_advice(settings, site)}".strip()
