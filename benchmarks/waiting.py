"""What the everyday commands cost on a small simulated survey, and what an idle `up` holds.

python benchmarks/waiting.py [IDLE_SECONDS]

It uses only the command line, so the same file measures an earlier release. The idle period should span a watch, and
the default spans two. `up` is measured twice: with a site and its model, and then with a retraining schedule as well.
"""

import os
import resource
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from commands import started, timed

from radiofix.simulation.office import office_radio, office_walk

SETTLE_S, SAMPLE_S = 30, 5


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


def memory_of(process: psutil.Process) -> np.ndarray:
    """USS, PSS and RSS: a page that processes share counts for none of them, for a part each, or for each in full."""
    total = np.zeros(3)
    for one in family_of(process):
        with suppress(psutil.NoSuchProcess):
            memory = one.memory_full_info()
            total += memory.uss, memory.pss, memory.rss
    return total


def idle(label: str, idle_s: float) -> None:
    """Memory is the mean over the period, so a process that comes and goes counts for as long as it lives."""
    with started("up") as (_, server):
        up = psutil.Process(server.pid)
        time.sleep(SETTLE_S)
        began_s, before_s, samples = time.monotonic(), cpu_s_of(up), []
        while time.monotonic() - began_s < idle_s:
            time.sleep(SAMPLE_S)
            samples.append(memory_of(up))
        cores = (cpu_s_of(up) - before_s) / (time.monotonic() - began_s)
    uss, pss, rss = np.mean(samples, axis=0) / 1e6
    print(f"{label:24} {uss:4.0f} MB USS  {pss:4.0f} MB PSS  {rss:4.0f} MB RSS  {cores:.4f} of a core", flush=True)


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
        idle("idle up", idle_s)
        timed("schedule", "office", "--cron", "0 3 * * *", "--on-data", "--on-drift")
        idle("idle up, with a schedule", idle_s)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 600)
