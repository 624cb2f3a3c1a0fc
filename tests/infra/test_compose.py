import json
import os
import re
import runpy
import shutil
import subprocess
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
import typer

from radiofix.cli import app
from radiofix.db.connections import connect
from radiofix.settings import Settings
from radiofix.store.access.tokens import Role, find_grant, revoke_token


@pytest.fixture(scope="module")
def folder(infra, output, tmp_path_factory):
    """A copy of infra/, with new secrets."""
    copy = shutil.copytree(
        infra, tmp_path_factory.mktemp("clone") / "infra", ignore=shutil.ignore_patterns(".env", "files")
    )
    output(copy / "make-secrets")
    return copy


@pytest.fixture(scope="module")
def secrets(folder):
    return dict(line.split("=") for line in (folder / ".env").read_text().splitlines())


@pytest.fixture(scope="module")
def config(program, folder):
    """config(NAME=value) is the outcome of `docker compose config`, with that in place of what .env has."""
    command = [program("docker-compose"), "--profile=*", "config", "--format=json"]
    return lambda **changes: subprocess.run(
        command, cwd=folder, env={"PATH": os.environ["PATH"], **changes}, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def services(config):
    return json.loads(config().stdout)["services"]


def test_secrets_are_random_private_and_never_replaced(folder, secrets):
    before = (folder / ".env").read_text()
    assert len({value for value in secrets.values() if len(value) >= 32}) == len(secrets)
    assert (folder / ".env").stat().st_mode & 0o777 == 0o600
    assert subprocess.run(folder / "make-secrets", capture_output=True).returncode == 1
    assert (folder / ".env").read_text() == before


def test_nothing_starts_without_each_secret_and_none_is_written_in_the_file(config, secrets, services):
    for name in secrets:
        refusal = config(**{name: ""})
        assert refusal.returncode and f"{name} is missing a value: run ./make-secrets" in refusal.stderr
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            if re.search(r"PASSWORD|SECRET|_KEY$|AUTH$|DATABASE_URL|VALKEY_URL", name):
                assert any(secret in value for secret in secrets.values()), name


def test_only_the_proxy_is_published_and_on_loopback_unless_asked(config, services):
    assert [name for name, service in services.items() if service.get("ports")] == ["proxy"]
    assert {port["host_ip"] for port in services["proxy"]["ports"]} == {"127.0.0.1"}
    ports = json.loads(config(LISTEN="0.0.0.0").stdout)["services"]["proxy"]["ports"]
    assert [port["target"] for port in ports if port["host_ip"] == "0.0.0.0"] == [3000]


def test_images_are_pinned_and_mounted_files_exist(services):
    for name, service in services.items():
        assert re.search(r"^localhost/radiofix$|:v?\d+\.\d+", service["image"]), name
        for mount in service.get("volumes", ()):
            if mount["type"] == "bind" and mount.get("read_only"):
                assert Path(mount["source"]).is_file(), mount


def test_its_commands_and_settings_are_radiofixs_own(services, monkeypatch):
    ours = {name: service for name, service in services.items() if service["image"] == "localhost/radiofix"}
    for name in ("api", "worker", "mlflow", "prefect"):
        command, *arguments = ours[name]["command"]
        typer.main.get_command(app).get_command(None, command).make_context(command, arguments)
    for service in ours.values():
        given = {name: value for name, value in service["environment"].items() if name.startswith("RADIOFIX_")}
        assert {name.removeprefix("RADIOFIX_").lower() for name in given} <= set(Settings.__struct_fields__)
        for name, value in given.items():
            monkeypatch.setenv(name, value)
        assert Settings.load().database_url


def test_the_image_gets_what_the_package_is_built_from_and_the_tested_torch(infra):
    project = tomllib.loads((infra.parent / "pyproject.toml").read_text())
    let_in = re.findall(r"^!(.*)", (infra / "Containerfile.dockerignore").read_text(), re.MULTILINE)
    assert {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]} <= set(let_in)
    [torch] = re.findall(r"torch==[\d.]+", (infra / "Containerfile").read_text())
    assert torch in (infra.parent / "scripts" / "setup").read_text()


def test_prometheus_keeps_its_reader_token_until_that_is_revoked(infra, settings):
    make = runpy.run_path(infra / "prepare.py")["make_metrics_token"]

    def grant():
        make(settings)
        return find_grant(database, (settings.home / "metrics" / "token").read_text())

    with closing(connect(settings)) as database:
        first = grant()
        assert (first.role, first.site, grant()) == (Role.READER, None, first)
        revoke_token(database, first.id)
        assert grant().id != first.id
