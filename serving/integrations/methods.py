"""The training methods and their settings. Their modules import torch, so the API asks another process, once."""

import subprocess
import sys
import threading
from functools import cache

import msgspec

from radiofix.errors import RefusedError
from radiofix.types.upkeep.jobs import Setting

_asking = threading.Lock()


def method_settings() -> dict[str, list[Setting]]:
    with _asking:
        return _ask()


@cache
def _ask() -> dict[str, list[Setting]]:
    done = subprocess.run([sys.executable, "-P", "-m", "radiofix", "methods", "--json"], capture_output=True)
    if done.returncode:
        raise RefusedError("This server cannot train: it was installed without the training methods.")
    return msgspec.json.decode(done.stdout, type=dict[str, list[Setting]])
