"""What the API asks the flows to do. A job is a Prefect run, which holds its order, progress and outcome."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from radiofix.settings import Settings
from radiofix.store.files import Stored
from radiofix.store.sites import site_folder
from radiofix.types.collectors import Text
from radiofix.types.scans import Name

JOB_FLOW, RETRAIN_FLOW = "job", "retrain"
QUICK, SLOW = "quick", "slow"  # the job flow's deployments: in the worker's own process, or in a new one
DOING, SHARE = "radiofix.doing", "radiofix.share"  # a run's labels, which hold its progress
PULSE, PULSE_S = "radiofix.pulse", 20.0  # a label that a run renews so often, to show that its worker lives
ON_DATA, ON_DRIFT = "on-data", "on-drift"  # a schedule's tags
UPLOAD_ID = r"[A-Za-z0-9_-]{1,64}"

VersionNumber = Annotated[int, Meta(ge=1, le=1 << 31)]
Hints = Annotated[tuple[Name, ...], Meta(max_length=100)]
Changes = Annotated[dict[Name, Name], Meta(max_length=100)]


class _Order(Struct, frozen=True, kw_only=True, tag_field="kind", tag=str.lower, forbid_unknown_fields=True):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Ingest(_Order, frozen=True):
    """Read, check and store the files of an upload. The hints are those of `radiofix ingest`."""

    upload: Annotated[str, Meta(pattern=f"^{UPLOAD_ID}$")]
    columns: Hints = ()
    missing: Hints = ()
    units: Hints = ()


class Train(_Order, frozen=True):
    """As `radiofix train`."""

    model: Name | None = None
    settings: Changes = {}
    promote: bool = True


class Retrain(_Order, frozen=True):
    """As `radiofix schedule --now`: it trains only if something has changed."""


class Promote(_Order, frozen=True):
    version: VersionNumber
    force: bool = False
    reason: Text = ""


class Rollback(_Order, frozen=True):
    reason: Text = ""


class Compare(_Order, frozen=True):
    """Judge a version beside the champion, and keep the evidence."""

    version: VersionNumber


class Check(_Order, frozen=True):
    """Bring the survey's map and the site's health up to date."""


class Reschedule(_Order, frozen=True):
    """Set when the site retrains. With no time and no trigger, it no longer does."""

    cron: Name | None = None
    timezone: Name = "UTC"
    on_data: bool = False
    on_drift: bool = False


Order = Ingest | Train | Retrain | Promote | Rollback | Compare | Check | Reschedule
TRAININGS = (Train, Retrain)


class Job(Struct, frozen=True, kw_only=True):
    id: str
    order: Order
    who: str
    time: float
    state: Literal["queued", "running", "done", "failed"]
    text: str  # what it is doing; and once it has ended, its outcome or the cause of its failure
    share: float | None = None  # of the present step, from 0 to 1


class Schedule(Struct, frozen=True, kw_only=True):
    site: str
    cron: str | None = None
    timezone: str | None = None
    on_data: bool = False
    on_drift: bool = False
    model: str | None = None  # None follows the champion's method and settings
    settings: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, deployment: Mapping[str, Any]) -> "Schedule":
        """From a deployment as Prefect's API gives it."""
        cron: Any = next((one["schedule"] for one in deployment["schedules"] if "cron" in one["schedule"]), {})
        return cls(
            site=deployment["name"],
            cron=cron.get("cron"),
            timezone=cron.get("timezone"),
            on_data=ON_DATA in deployment["tags"],
            on_drift=ON_DRIFT in deployment["tags"],
            model=deployment["parameters"].get("method"),
            settings=deployment["parameters"].get("changes") or {},
        )

    def __str__(self) -> str:
        when = [f'at "{self.cron}" ({self.timezone})'] if self.cron else []
        when += ["on new survey data"] * self.on_data + ["on drift"] * self.on_drift
        changes = "".join(f" {key}={value}" for key, value in self.settings.items())
        return f"{self.site} retrains {self.model or 'its champion'}{changes} {', and '.join(when)}."


def uploads_folder(settings: Settings, site: str) -> Stored:
    """Files wait here, in a folder for each upload, until a job has read them."""
    return site_folder(settings, site) / "uploads"
