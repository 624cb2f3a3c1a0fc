"""What the API asks the flows to do. A job is a Prefect run, which holds its order, progress and outcome."""

from datetime import datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, field

from radiofix.types.collectors import Text
from radiofix.types.scans import Name

ON_DATA, ON_DRIFT = "on-data", "on-drift"  # a schedule's tags
UPLOAD_ID = r"[A-Za-z0-9_-]{1,64}"

VersionNumber = Annotated[int, Meta(ge=1, le=1 << 31)]
# The champion that the caller saw, or 0 for none. If it has changed since, the order is refused.
Expected = Annotated[int, Meta(ge=0, le=1 << 31)] | None
Hints = Annotated[tuple[Name, ...], Meta(max_length=100)]
Tracks = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=1000)]  # by id or name, or a survey's or visit's id
Changes = Annotated[dict[Name, Name], Meta(max_length=100)]


class _Order(Struct, frozen=True, kw_only=True, tag_field="kind", tag=str.lower, forbid_unknown_fields=True):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class UploadOrder(_Order, frozen=True):
    """The hints are those of `radiofix ingest`."""

    upload: Annotated[str, Meta(pattern=f"^{UPLOAD_ID}$")]
    columns: Hints = ()
    missing: Hints = ()
    units: Hints = ()
    sheets: Hints = ()


class Ingest(UploadOrder, frozen=True):
    """Read, check and store the files of an upload."""


class Preview(UploadOrder, frozen=True):
    """Show how the files of an upload are understood. Nothing is stored, and the upload stays."""


class Exclude(_Order, frozen=True):
    """As `radiofix exclude`."""

    names: Tracks
    undo: bool = False


class Accept(_Order, frozen=True):
    """As `radiofix accept`."""

    names: Tracks


class Relabel(_Order, frozen=True):
    """As `radiofix zone rename`, or with no `to` as `radiofix zone forget`."""

    zone: Name
    to: Name | None = None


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
    champion: Expected = None


class Rollback(_Order, frozen=True):
    reason: Text = ""
    champion: Expected = None
    version: VersionNumber | None = None  # the one that it must go back to


class Canary(_Order, frozen=True):
    """As `radiofix canary`. With no version, it stops."""

    version: VersionNumber | None = None
    share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    devices: Annotated[tuple[Name, ...], Meta(max_length=10_000)] = ()


class Compare(_Order, frozen=True):
    """Judge a version beside the champion, and keep the evidence."""

    version: VersionNumber


class Check(_Order, frozen=True):
    """Bring the survey's map and the site's health up to date."""


class Reschedule(_Order, frozen=True):
    """Set when the site retrains. With no time and no trigger, it no longer does."""

    cron: Annotated[str, Meta(pattern=r"\S", max_length=200)] | None = None
    timezone: Name = "UTC"
    on_data: bool = False
    on_drift: bool = False


SurveyOrder = Ingest | Preview | Exclude | Accept
Order = SurveyOrder | Relabel | Train | Retrain | Promote | Rollback | Canary | Compare | Check | Reschedule
TRAININGS = (Train, Retrain)
SLOW_ORDERS = (Ingest, Preview, Relabel, *TRAININGS)  # each gets a process of its own; the others run in the worker's


class Job(Struct, frozen=True, kw_only=True):
    id: str
    order: Order
    who: str
    time: float
    state: Literal["queued", "running", "done", "failed"]
    text: str  # what it is doing; and once it has ended, its outcome or the cause of its failure
    share: float | None = None  # of the present step, from 0 to 1
    result: dict[str, Any] | None = None  # what a finished job found, when it is asked for by its id


class Schedule(Struct, frozen=True, kw_only=True):
    site: str
    cron: str | None = None
    timezone: str | None = None
    on_data: bool = False
    on_drift: bool = False
    model: str | None = None  # None follows the champion's method and settings
    settings: dict[str, str] = field(default_factory=dict)
    paused: bool = False  # in Prefect's UI
    next_run: float | None = None  # by its cron line
    last_run: Job | None = None

    def __str__(self) -> str:
        times = {
            f'at "{self.cron}" ({self.timezone})': self.cron,
            "on new survey data": self.on_data,
            "on drift": self.on_drift,
        }
        when = ", and ".join(text for text, wanted in times.items() if wanted)
        changes = "".join(f" {key}={value}" for key, value in self.settings.items())
        lines = [f"{self.site} retrains {self.model or 'its champion'}{changes} {when}."]
        if self.paused:
            lines.append("The schedule is paused in Prefect.")
        if self.last_run:
            lines.append(f"Last run, {self._local(self.last_run.time)}: {self.last_run.state}. {self.last_run.text}")
        if self.next_run:
            lines.append(f"Next run: {self._local(self.next_run)}.")
        return "\n".join(lines)

    def _local(self, time_s: float) -> str:
        return f"{datetime.fromtimestamp(time_s, ZoneInfo(self.timezone or 'UTC')):%Y-%m-%d %H:%M %Z}"


class Setting(Struct, frozen=True):
    """One of a method's settings."""

    name: str
    default: str
    type: str
    choices: list[str] | None = None
