"""An installation's work pools and deployments. A site's schedule is a deployment, so Prefect keeps and shows it."""

from dataclasses import dataclass
from typing import Any

import msgspec

from radiofix.scheduler.client import PrefectApi
from radiofix.store.installation import name_in
from radiofix.store.sites import site_names
from radiofix.types.upkeep.jobs import ON_DATA, ON_DRIFT, Order, Schedule

JOB_FLOW, RETRAIN_FLOW, WATCH_FLOW = "job", "retrain", "watch"
QUICK, SLOW = "quick", "slow"  # the job flow's deployments: in the worker's own process, or in a new one
QUICK_WORKER = "radiofix-quick"
ALL_SITES = "sites"  # the watch flow's one deployment
# Stored deployments name these, so they cannot move.
_ENTRY_POINTS = {
    JOB_FLOW: "radiofix.flows.upkeep.jobs.job_flow",
    RETRAIN_FLOW: "radiofix.flows.upkeep.retraining.retrain_flow",
    WATCH_FLOW: "radiofix.flows.upkeep.watching.watch_flow",
}
_SITE = {"title": "site", "type": "string", "description": "The site's name."}
_KINDS = ", ".join(str(kind.tag) for kind in msgspec.inspect.type_info(Order).types)  # type: ignore[attr-defined]
# The flows' parameters as JSON Schema, from which Prefect's UI draws its forms.
_PARAMETERS: dict[str, dict[str, dict[str, Any]]] = {
    JOB_FLOW: {
        "site": _SITE,
        "order": {
            "title": "order",
            "type": "object",
            "description": f"As for POST jobs. Its `kind` is one of {_KINDS}.",
        },
        "who": {"title": "who", "type": "string", "description": "Who asks, for the journal."},
    },
    RETRAIN_FLOW: {
        "site": _SITE,
        "method": {
            "title": "method",
            "anyOf": [{"type": "string"}, {"type": "null"}],
            "default": None,
            "description": "Left out, the champion's method with the champion's settings.",
        },
        "changes": {
            "title": "changes",
            "anyOf": [{"type": "object", "additionalProperties": {"type": "string"}}, {"type": "null"}],
            "default": None,
            "description": "Settings of the method to change, as with --set.",
        },
    },
    WATCH_FLOW: {},
}


@dataclass(frozen=True)
class Names:
    """On the home's own server, names are plain. On a shared one, each carries the installation's name."""

    installation: str = ""

    def of(self, name: str) -> str:
        return f"radiofix.{self.installation}.{name}" if self.installation else name

    def site_tag(self, site: str) -> str:
        return self.of(f"site:{site}")

    @property
    def pool(self) -> str:
        return f"radiofix.{self.installation}" if self.installation else "radiofix"

    @property
    def quick_pool(self) -> str:
        return f"{self.pool}.{QUICK}" if self.installation else f"{self.pool}-{QUICK}"


class Deployments:
    def __init__(self, prefect: PrefectApi, names: Names | None = None) -> None:
        self.prefect = prefect
        shared = names is None and prefect.settings.prefect_url
        self.names: Names = Names(name_in(prefect.settings, "prefect", self._move)) if shared else names or Names()

    def find(self, flow: str, name: str) -> Any:
        return self.prefect.get(f"deployments/name/{flow}/{self.names.of(name)}")

    def deploy(self, flow: str, name: str, **fields: object) -> Any:
        """Make a deployment, or replace the one of that name."""
        quick = (flow, name) == (JOB_FLOW, QUICK)
        pool, worker = (self.names.quick_pool, QUICK_WORKER) if quick else (self.names.pool, "process")
        if self.prefect.get(f"work_pools/{pool}") is None:  # its worker fills in the job template
            self.prefect.post("work_pools/", {"name": pool, "type": worker})
        parameters = {key: one | {"position": at} for at, (key, one) in enumerate(_PARAMETERS[flow].items())}
        required = [key for key, one in parameters.items() if "default" not in one]
        deployment = {
            "flow_id": self.prefect.post("flows/", {"name": flow})["id"],
            "name": self.names.of(name),
            "work_pool_name": pool,
            "entrypoint": _ENTRY_POINTS[flow],
            "path": ".",
            "schedules": [],
            "parameter_openapi_schema": {"type": "object", "properties": parameters, "required": required},
            "enforce_parameter_schema": False,
        }
        return self.prefect.post("deployments/", deployment | fields)

    def schedule(self, site: str) -> Schedule | None:
        if (deployment := self.find(RETRAIN_FLOW, site)) is None:
            return None
        cron: Any = next((one["schedule"] for one in deployment["schedules"] if "cron" in one["schedule"]), {})
        return Schedule(
            site=site,
            cron=cron.get("cron"),
            timezone=cron.get("timezone"),
            on_data=ON_DATA in deployment["tags"],
            on_drift=ON_DRIFT in deployment["tags"],
            model=deployment["parameters"].get("method"),
            settings=deployment["parameters"].get("changes") or {},
            paused=any(self.pauses(site)),
        )

    def save_schedule(self, schedule: Schedule) -> None:
        events = {ON_DATA: schedule.on_data, ON_DRIFT: schedule.on_drift}
        cron = {"schedule": {"cron": schedule.cron, "timezone": schedule.timezone}, "active": True}
        deployment = self.deploy(
            RETRAIN_FLOW,
            schedule.site,
            paused=False,
            schedules=[cron] if schedule.cron else [],
            parameters={"site": schedule.site, "method": schedule.model, "changes": schedule.settings},
            tags=[self.names.site_tag(schedule.site), *(event for event, wanted in events.items() if wanted)],
        )
        self.prefect.post(f"deployments/{deployment['id']}/schedule", {})  # so that its next run is known at once

    def remove(self, flow: str, name: str) -> bool:
        """Whether there was one."""
        if deployment := self.find(flow, name):
            self.prefect.delete(f"deployments/{deployment['id']}")
        return deployment is not None

    def pauses(self, site: str) -> tuple[bool, bool]:
        """Whether the whole schedule, and whether its cron line alone, is switched off in Prefect's UI."""
        if (deployment := self.find(RETRAIN_FLOW, site)) is None:
            return False, False
        return deployment["paused"], any(not one["active"] for one in deployment["schedules"])

    def pause(self, site: str, whole: bool, cron: bool) -> None:
        if (deployment := self.find(RETRAIN_FLOW, site)) is None:
            return
        if whole:
            self.prefect.post(f"deployments/{deployment['id']}/pause_deployment")
        for one in deployment["schedules"] if cron else ():
            self.prefect.patch(f"deployments/{deployment['id']}/schedules/{one['id']}", {"active": False})

    def move_schedule(self, site: str, target: "Deployments", new_site: str) -> None:
        if schedule := self.schedule(site):
            target.save_schedule(msgspec.structs.replace(schedule, site=new_site))
            target.pause(new_site, *self.pauses(site))
            self.remove(RETRAIN_FLOW, site)

    def trigger(self, site: str, event: str) -> bool:
        """Queue a run if the site's schedule listens for `event`. It starts when a worker is running."""
        deployment = self.find(RETRAIN_FLOW, site)
        if deployment is None or deployment["paused"] or event not in deployment["tags"]:
            return False
        self.prefect.post(f"deployments/{deployment['id']}/create_flow_run", {"name": f"retrain-{site}"})
        return True

    def _move(self, earlier: str, name: str) -> None:
        old, new = Deployments(self.prefect, Names(earlier)), Deployments(self.prefect, Names(name))
        for site in site_names(self.prefect.settings):
            old.move_schedule(site, new, site)
        for flow, deployment in ((WATCH_FLOW, ALL_SITES), (JOB_FLOW, QUICK), (JOB_FLOW, SLOW)):
            old.remove(flow, deployment)
