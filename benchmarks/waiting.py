"""What the everyday commands cost on a small simulated survey, and what an idle `up` holds.

python benchmarks/waiting.py [IDLE_SECONDS]

It uses only the command line, so the same file measures an earlier release. The idle period should span a watch.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from commands import started, timed

from radiofix.simulation.office import office_radio, office_walk

SETTLE_S = 30


def cost(label: str, *arguments: object) -> None:
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, wall_s = timed(*arguments)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
    print(f"{label:24} {wall_s:6.2f} s  {cpu_s:6.2f} s of CPU")


def family_of(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def cpu_s_of(process: psutil.Process) -> float:
    """With that of its children that have ended."""
    return sum(sum(one.cpu_times()[:4]) for one in family_of(process))


def main(idle_s: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RADIOFIX_HOME"] = f"{scratch}/home"
        walks, radio, random = Path(scratch) / "walks", office_radio(), np.random.default_rng(1)
        for number in range(12):
            office_walk(radio, random, 200).write(walks / f"walk-{number}.csv")
        cost("train, in a new home", "train", "office", walks, "--model", "wknn")
        cost("train again", "train", "office", "--model", "wknn", "--set", "k=3")
        cost("models", "models", "office")
        cost("status", "status", "office")
        with started("up") as (_, server):
            up = psutil.Process(server.pid)
            time.sleep(SETTLE_S)
            before_s = cpu_s_of(up)
            time.sleep(idle_s)
            cores = (cpu_s_of(up) - before_s) / idle_s
            own_mb = sum(one.memory_full_info().uss for one in family_of(up)) / 1e6
            print(f"{'idle up':24} {own_mb:6.0f} MB (USS)  {cores:.3f} of a core")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 600)
