"""Checks a survey with Great Expectations: refuses it, or sets its bad readings aside."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from radiofix.errors import RefusedError
from radiofix.flows.datasets.rows import keep_rows
from radiofix.flows.datasets.spreadsheet import write_csv
from radiofix.flows.ingest.rules import Rule, evidence, rules
from radiofix.models.tracks import MIN_SIGHTINGS
from radiofix.store.sites import Site
from radiofix.store.surveys.data_docs import DATA_DOCS, index_page, self_contained

SET_ASIDE_FILE = "set-aside.csv"


@dataclass(frozen=True)
class Checked:
    readings: pd.DataFrame  # the sound ones
    set_aside: dict[str, int]  # how many were not, by reason
    out_of_order: int
    rare_anchors: int


def check_survey(readings: pd.DataFrame, site: Site, report: Path) -> Checked:
    """Write the Data Docs and the readings set aside to the folder `report`."""
    facts, site_rules = evidence(readings, site), rules(site)
    sightings = readings["anchor"].value_counts().rename("readings").reset_index().query("readings > 0")
    if sightings.empty:
        raise RefusedError("The survey cannot train: no anchor is heard in it.")
    on_readings = [
        gxe.ExpectTableColumnsToMatchSet(column_set=["time_s", "anchor", "rssi_dbm"], exact_match=False),
        gxe.ExpectColumnValuesToNotBeNull(column="time_s"),
        gxe.ExpectColumnValuesToBeInSet(column="in_order", value_set=[1], notes="Readings out of order are sorted."),
        *map(_expectation, site_rules),
    ]
    on_anchors = [
        gxe.ExpectColumnValuesToBeBetween(
            column="readings", min_value=MIN_SIGHTINGS, notes="Models skip rarer anchors."
        )
    ]
    results = _validate({"readings": (facts, on_readings), "anchors": (sightings, on_anchors)}, report / DATA_DOCS)

    reason = np.full(len(readings), -1, np.int8)
    for index, rule in enumerate(site_rules):
        broken = rule.broken(facts)
        if not results[rule.column].success:
            file, line = readings.loc[broken.argmax(), ["file", "line"]]
            cause = f"{broken.sum():,} of {len(readings):,} readings {rule.fault}, the first in {file}, line {line}"
            raise RefusedError(f"The survey cannot train: {cause}. {rule.remedy}")
        reason[broken & (reason < 0)] = index
    bad = readings.loc[reason >= 0, ["file", "line", "time_s", "anchor", "rssi_dbm"]]
    bad["reason"] = np.array([rule.reason for rule in site_rules])[reason[reason >= 0]]
    write_csv(bad, report / SET_ASIDE_FILE)
    sound = keep_rows(readings, reason < 0)
    if sound["anchor"].isna().all():
        raise RefusedError("The survey cannot train: every reading is set aside by one check or another.")
    unexpected = (results[column].result["unexpected_count"] for column in ("in_order", "readings"))
    return Checked(sound, bad["reason"].value_counts().to_dict(), *unexpected)


def _expectation(rule: Rule) -> gxe.Expectation:
    shared = {"column": rule.column, "mostly": rule.mostly, "notes": rule.remedy}
    if rule.low == rule.high:
        return gxe.ExpectColumnValuesToBeInSet(value_set=[rule.low], **shared)
    return gxe.ExpectColumnValuesToBeBetween(min_value=rule.low, max_value=rule.high, **shared)


def _validate(
    tables: dict[str, tuple[pd.DataFrame, list[gxe.Expectation]]], docs: Path
) -> dict[str, gx.core.ExpectationValidationResult]:
    """Run one suite per table, build the Data Docs, and give each column's result."""
    site = {
        "class_name": "SiteBuilder",
        "show_how_to_buttons": False,
        "store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(docs.resolve())},
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
    }
    context = gx.get_context(
        mode="ephemeral",
        project_config=DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=ProgressBarsConfig(globally=False),
            data_docs_sites={"checks": site},
        ),
    )
    source = context.data_sources.add_pandas("survey")
    results = []
    for name, (table, expectations) in tables.items():
        batch = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe(name)
        suite = context.suites.add(gx.ExpectationSuite(name, expectations=expectations))
        validation = context.validation_definitions.add(gx.ValidationDefinition(name=name, data=batch, suite=suite))
        results += validation.run(batch_parameters={"dataframe": table}, result_format="BASIC").results
    context.build_data_docs()
    for unused in ("static", "expectations"):  # the results show each expectation too
        shutil.rmtree(docs / unused)
    for page in docs.rglob("*.html"):
        page.write_bytes(self_contained(page.read_bytes()))
    (docs / "index.html").write_bytes(index_page(docs))
    return {result.expectation_config.kwargs.get("column"): result for result in results}
