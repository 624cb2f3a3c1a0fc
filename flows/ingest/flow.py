"""The Prefect flow from survey files to a stored dataset."""

from pathlib import Path

from radiofix.errors import RefusedError
from radiofix.flows.ingest.ingesting import Ingested, check_and_store
from radiofix.flows.ingest.rules import unit_doubt
from radiofix.flows.orchestration.prefect_setup import flow, step
from radiofix.flows.orchestration.schedules import ON_DATA, trigger
from radiofix.flows.readers import open_survey
from radiofix.flows.readers.hints import Hints
from radiofix.progress import note
from radiofix.settings import Settings
from radiofix.store.sites import site_or_new


@flow(name="ingest", flow_run_name="ingest-{site}", persist_result=False)
def ingest_flow(site: str, paths: list[Path], announce: bool = True, hints: Hints | None = None) -> Ingested:
    """With `announce`, new tracks start the site's retraining if its schedule asks for that."""
    settings = Settings.load()
    survey = step("read", open_survey)(paths, hints, site_or_new(settings, site).tie)
    survey.say_notes()
    if doubt := unit_doubt(survey):
        raise RefusedError(doubt)
    ingested = step("check and store", check_and_store)(settings, site, survey.readings, survey.tie, survey.maps)
    if announce and ingested.new_tracks > len(ingested.held) and trigger(site, ON_DATA):
        note("Retraining is queued.")
    return ingested
