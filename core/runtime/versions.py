"""A site's model versions as MLflow holds them, for the flows and the API alike."""

from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from mlflow import MlflowClient

GATE = "gate_"  # the prefix of the registered metrics


class Version(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    model: str
    aliases: list[str]
    metrics: dict[str, float]  # on the gate tracks of the dataset it was trained from
    dataset: str
    code_version: str
    seed: int
    recipe: str  # the same for two versions made from the same data and settings
    run_id: str
    created_s: float


def read_versions(client: "MlflowClient", site: str) -> list[Version]:
    found = client.search_model_versions(f"name = '{site}'")
    return [read_version(client, site, number) for number in sorted(int(version.version) for version in found)]


def read_version(client: "MlflowClient", site: str, number: int) -> Version:
    found = client.get_model_version(site, str(number))
    metrics = client.get_run(found.run_id).data.metrics if found.run_id else {}
    return Version(
        version=number,
        model=found.tags.get("method", ""),
        aliases=list(found.aliases),
        metrics={key.removeprefix(GATE): value for key, value in metrics.items() if key.startswith(GATE)},
        dataset=found.tags.get("dataset", ""),
        code_version=found.tags.get("code_version", ""),
        seed=int(found.tags.get("seed", 0)),
        recipe=found.tags.get("recipe", ""),
        run_id=found.run_id,
        created_s=found.creation_timestamp / 1000,
    )
