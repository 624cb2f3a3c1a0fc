"""These tests run the installed command and real servers, as a user does."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from radiofix.runtime.ports import claim_port


class Home:
    def __init__(self, path, settings=()):
        self.path = path
        self.environment = {**os.environ, **dict(settings), "RADIOFIX_HOME": str(path)}

    def run(self, *arguments, status=0):
        """The command's JSON result."""
        command = [sys.executable, "-m", "radiofix", *map(str, arguments), "--json"]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout)

    @contextmanager
    def start(self, *arguments, port=None):
        """Run a server until the block ends. Yields the process, with the addresses it printed as `urls`."""
        listening = [] if arguments[0] == "worker" else [f"--port={port or claim_port('127.0.0.1', 0)}"]
        command = [sys.executable, "-m", "radiofix", *arguments, *listening, "--json"]
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE) as process:
            try:
                process.urls = json.loads(process.stdout.readline())
                assert "error" not in process.urls, process.urls
                yield process
            finally:
                process.terminate()


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture(scope="session")
def new_home(tmp_path_factory):
    """new_home(settings) stands for another machine, which has only those in its environment."""
    return lambda settings=(): Home(tmp_path_factory.mktemp("machine") / "home", settings)


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    """A home with `radiofix up` running, shared by all: each test keeps to sites of its own."""
    home = Home(tmp_path_factory.mktemp("platform") / "home")
    with home.start("up") as up:
        home.urls = up.urls
        home.token = home.run("token", "create", "--role", "admin")["token"]
        home.sign_in = ("radiofix", (home.path / "password").read_text())
        yield home


@pytest.fixture(scope="session")
def is_alive():
    def ask(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return ask
