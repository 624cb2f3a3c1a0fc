"""The `radiofix` command. A command's module loads only when it is called."""

import atexit
import gc
import os
import sqlite3
import sys
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from radiofix import __version__
from radiofix.errors import RadiofixError
from radiofix.runtime.telemetry import silence_telemetry

# name: (module under radiofix, summary). The module has a function or a Typer of that name.
COMMANDS = {
    "demo": ("flows.demo", "Run the whole loop on a simulated building."),
    "up": ("serving.launch.commands", "Start the API, MLflow, Prefect and the schedules."),
    "serve": ("serving.launch.commands", "Start the API alone."),
    "worker": ("flows.upkeep.commands", "Start a worker alone, which runs the schedules."),
    "mlflow": ("serving.launch.commands", "Start MLflow's UI alone."),
    "prefect": ("serving.launch.commands", "Start Prefect's server alone."),
    "site": ("cli.site", "Create, list and configure sites."),
    "zone": ("flows.upkeep.learned_zones", "Draw zones as polygons, or teach, rename and forget learned ones."),
    "ingest": ("flows.ingest.commands", "Read, check and store a survey."),
    "train": ("flows.training.commands", "Train and register a model; promote it if the gate passes."),
    "evaluate": ("flows.training.file_commands", "Measure a model's error on surveyed files."),
    "locate": ("flows.training.file_commands", "Write a position for every scan in files."),
    "export": ("flows.datasets.commands", "Write a dataset, positions or history as CSV, Parquet or GeoJSON."),
    "models": ("flows.versions.commands", "List a site's versions, metrics and aliases."),
    "promote": ("flows.versions.commands", "Serve a version, if the gate passes."),
    "rollback": ("flows.versions.commands", "Serve the previous champion again."),
    "shadow": ("flows.versions.commands", "Run a version beside the champion, on live scans."),
    "canary": ("flows.versions.commands", "Serve a version to some of the devices."),
    "journal": ("flows.versions.commands", "Show who promoted, refused or rolled back what, and why."),
    "export-model": ("flows.versions.commands", "Write a version as one file."),
    "import-model": ("flows.versions.commands", "Register such a file; promote it if the gate passes."),
    "methods": ("flows.training.commands", "List the training methods and their settings."),
    "schedule": ("flows.upkeep.commands", "Retrain by cron, on new survey data, or on drift."),
    "status": ("flows.upkeep.commands", "Show drift, the true error at reference tags, and the shadow."),
    "datasets": ("flows.datasets.commands", "List a site's datasets, surveys and tracks."),
    "exclude": ("flows.datasets.commands", "Leave a bad track or an outdated survey out of training."),
    "accept": ("flows.datasets.commands", "Train on a track that ingest held back as suspect."),
    "rebuild": ("flows.training.commands", "Train a version again from its recorded data and settings."),
    "prune": ("flows.upkeep.commands", "Remove old scans, versions and runs now."),
    "backup": ("flows.backups.commands", "Copy everything into a folder, while it runs."),
    "restore": ("flows.backups.commands", "Put a backup into an empty home, or into the large stores."),
    "compare": ("flows.studies.commands", "Train several methods on one split, and print one table."),
    "tune": ("flows.studies.commands", "Search a method's settings within a time budget."),
    "anchors": ("flows.studies.commands", "Show which anchors matter, and where another would help."),
    "reproduce": ("flows.studies.commands", "Run a paper's comparisons and ablations."),
    "data": ("flows.studies.commands", "Download the public surveys."),
    "package": ("serving.launch.commands", "Build a Bento of the champion that serves on its own."),
    "device": ("flows.ingest.device_commands", "Name, find, export or erase devices."),
    "where": ("cli.device", "Say where a device is, or where it was last."),
    "report": ("serving.reports.commands", "Sum up where devices spent their time."),
    "webhook": ("cli.webhook", "Have events posted to other programs."),
    "token": ("cli.token", "Create, list and revoke API tokens."),
    "enrol": ("collectors.commands", "On a Pi: join a site with a code."),
    "collect": ("collectors.commands", "On a Pi: listen, spool and upload."),
    "survey": ("collectors.survey.session", "On a Pi: record what is heard at known places."),
    "doctor": ("collectors.commands", "On a Pi: check the radios, the clock and the server."),
    "invite": ("serving.launch.commands", "Issue a code that enrols one collector."),
    "collectors": ("cli.collectors", "Show a site's collectors, or revoke one."),
    "tags": ("cli.collectors", "List, enrol or remove the tags that fixed collectors hear."),
    "discovered": ("cli.collectors", "List the anchors that surveys found, or ignore one."),
}
# Commands of a group that live in another module than the group does: group: {name: module}.
SUBCOMMANDS = {"site": dict.fromkeys(["rename", "remove", "replace-anchor"], "flows.upkeep.site_commands")}
SUBCOMMANDS["site"]["anchors"] = "flows.anchored.command"
CLUSTER_MODULES = (
    "aiobotocore",
    "boto3",
    "botocore",
    "distributed",
    "prefect_dask",
    "psycopg",
    "redis",
    "s3fs",
    "upath",
)
PLAIN: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None, "pretty_exceptions_enable": False}


def _load(module: str, name: str) -> Any:
    target = getattr(import_module(f"radiofix.{module}"), name.replace("-", "_"))
    if not isinstance(target, typer.Typer):
        function, target = target, typer.Typer(**PLAIN)
        target.command(name)(function)
    return typer.main.get_command(target)


class LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        command = _load(COMMANDS[cmd_name][0], cmd_name)
        for name, module in SUBCOMMANDS.get(cmd_name, {}).items():
            command.commands[name] = _load(module, name)
        return command

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


app = typer.Typer(cls=LazyGroup, no_args_is_help=True, **PLAIN)


@app.callback(invoke_without_command=True)
def root(context: typer.Context, version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Indoor positions from WiFi and Bluetooth signal strengths."""
    if version:
        print(__version__)
        raise typer.Exit
    if "--help" not in sys.argv:
        context.with_resource(redirect_stdout(sys.stderr))


def main() -> None:
    silence_telemetry()
    # The frameworks make a million objects on import. By default, walking them takes a third of a short command's time.
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)
    # Arrow's own allocator keeps what it frees, where NumPy cannot reuse it: a third more memory for a large survey.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        app(prog_name="radiofix")
    except ModuleNotFoundError as missing:
        extra = "cluster" if str(missing.name).partition(".")[0] in CLUSTER_MODULES else "platform"
        sys.exit(f"This command needs {missing.name}: install the {extra} extra, `pip install 'radiofix[{extra}]'`.")
    except Exception as caught:
        known = isinstance(caught, RadiofixError | OSError | sqlite3.OperationalError)
        if (error := caught if known else import_module("radiofix.runtime.outages").outage_behind(caught)) is None:
            raise
        if "--json" in sys.argv:
            import_module("radiofix.cli.output").show({"error": str(error)}, "", as_json=True)
        sys.exit(f"Error: {error}")
