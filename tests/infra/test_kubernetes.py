import tomllib

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement

from radiofix.serving.http.app import HEALTH_PATHS
from radiofix.settings import Settings


@pytest.fixture(scope="module")
def manifests(infra):
    return list(yaml.safe_load_all((infra / "kubernetes" / "bento.yaml").read_text()))


@pytest.fixture(scope="module")
def container(manifests):
    return manifests[0]["spec"]["template"]["spec"]["containers"][0]


def test_the_manifests_fit_the_schema_and_one_another(manifests):
    for manifest in manifests:
        kubernetes_validate.validate(manifest, "1.37", strict=True)
    deployment, service, budget = (manifest["spec"] for manifest in manifests)
    assert deployment["template"]["metadata"]["labels"] == service["selector"] == budget["selector"]["matchLabels"]


def test_probes_and_settings_are_the_apis_own(container):
    assert {container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "readiness", "liveness")} <= {
        *HEALTH_PATHS
    }
    names = {variable["name"] for variable in container["env"] if variable["name"].startswith("RADIOFIX_")}
    assert {name.removeprefix("RADIOFIX_").lower() for name in names} <= set(Settings.__struct_fields__)


def test_replicas_must_share_a_database_and_a_bento_has_its_drivers(container, infra):
    [database] = [variable for variable in container["env"] if variable["name"] == "RADIOFIX_DATABASE_URL"]
    assert not database["valueFrom"]["secretKeyRef"].get("optional")
    extras = tomllib.loads((infra.parent / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {"psycopg", "redis"} <= {Requirement(line).name for line in extras["serving"]}
