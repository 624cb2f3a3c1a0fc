import json
import re
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from radiofix.serving import monitoring
from radiofix.serving.routes import ROUTES


@pytest.fixture(scope="module")
def samples():
    """What /metrics gives once each thing has happened."""
    for status in (200, 503):
        monitoring.requests("scans", status).observe(0.01)
    monitoring.positions("office").inc()
    monitoring.champion("office").set(1)
    families = text_string_to_metric_families(monitoring.metrics_text().decode())
    return [sample for family in families if family.name.startswith("radiofix") for sample in family.samples]


@pytest.fixture(scope="module")
def panel_queries(infra):
    panels = json.loads((infra / "monitoring" / "dashboard.json").read_text())["panels"]
    return [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]


@pytest.fixture(scope="module")
def rules(infra):
    return yaml.safe_load((infra / "monitoring" / "alerts.yml").read_text())["groups"][0]["rules"]


def test_panels_and_alerts_name_only_metrics_labels_and_routes_that_exist(samples, panel_queries, rules):
    labels = {sample.name: {"instance", *sample.labels} for sample in samples}
    for query in [*panel_queries, *(rule["expr"] for rule in rules)]:
        for metric in re.findall(r"radiofix_\w+", query):
            grouped = ",".join(re.findall(r"by \((.*?)\)", query))
            assert {*re.findall(r"\w+", grouped), *re.findall(r'(\w+)=~?"', query)} <= labels[metric], query
        for routes in re.findall(r'route=~"(.*?)"', query):
            assert set(routes.split("|")) <= {route.handle.__name__ for route in ROUTES}


def test_every_panel_shows_something(program, output, samples, panel_queries, tmp_path):
    def series(sample):
        labels = ",".join(f'{name}="{value}"' for name, value in sample.labels.items())
        return {"series": f"{sample.name}{{{labels}}}", "values": f"0+{sample.value:.0f}x10"}

    one = [{"labels": "{}", "value": 1}]
    cases = [{"expr": f"group(({query}) >= 0)", "eval_time": "10m", "exp_samples": one} for query in panel_queries]
    test = {"interval": "1m", "input_series": list(map(series, samples)), "promql_expr_test": cases}
    (tmp_path / "panels.yml").write_text(json.dumps({"tests": [test]}))
    output(program("promtool"), "test", "rules", tmp_path / "panels.yml")


def test_each_alert_fires_on_its_fault_and_not_otherwise(program, output, infra, rules):
    cases = Path(__file__).with_name("alerts_test.yml")
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == {rule["alert"] for rule in rules}
    output(program("promtool"), "test", "rules", cases)
    output(program("promtool"), "check", "config", "--syntax-only", infra / "monitoring" / "prometheus.yml")
