"""infra/ is read by the programs that it is written for. None of these tests needs a container engine."""

import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def infra():
    return Path(__file__).parents[2] / "infra"


@pytest.fixture(scope="session")
def output():
    """output(*command) is what a command that succeeds prints."""

    def run(*command, **options):
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
