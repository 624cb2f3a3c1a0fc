"""What the everyday commands cost on a small simulated survey, and what an idle `up` holds.

python benchmarks/waiting.py [IDLE_SECONDS]
python benchmarks/waiting.py busy [METHOD...]      training alone, and beside two busy processes

It uses only the command line, so the same file measures an earlier release. The idle period should span a watch, and
the default spans two. `up` is measured twice: with a site and its model, and then with a retraining schedule as well.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil
from commands import started, timed

from radiofix.simulation.office import STOREY_M, office_radio, office_walk

SETTLE_S, SAMPLE_S = 30, 5


def cost(label: str, *arguments: object) -> float:
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, wall_s = timed(*arguments)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
    print(f"{label:24} {wall_s:6.2f} s  {cpu_s:6.2f} s of CPU", flush=True)
    return cpu_s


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


def beside_busy(walks: Path, methods: list[str]) -> None:
    """Each method with its default settings. Every training has a new site, so that both do the same work."""
    timed("train", "office", walks, "--model", "wknn")  # makes the home
    places = walks.with_name("anchors.csv")
    rows = [
        ",".join(map(str, [anchor.id, *anchor.xyz_m, int(anchor.xyz_m[2] // STOREY_M)]))
        for anchor in office_radio().anchors
    ]
    places.write_text("\n".join(["anchor,x,y,z,floor", *rows]))

    def train(method: str, when: str) -> float:
        site = f"{method}-{when}"
        if method == "anchors":
            timed("site", "create", site)
            timed("site", "anchors", site, "--import", places)
        source = ["--unlabelled", walks] if method == "anchors" else [walks]
        return cost(f"{method}, {when}", "train", site, *source, "--model", method)

    for method in methods:
        alone_s = train(method, "alone")
        with ExitStack() as stack:
            for _ in range(2):
                stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
            busy_s = train(method, "busy")
        print(f"{method:24} {busy_s / alone_s:6.2f} times the CPU time")


def everyday(walks: Path, idle_s: float) -> None:
    cost("train, in a new home", "train", "office", walks, "--model", "wknn")
    cost("train again", "train", "office", "--model", "wknn", "--set", "k=3")
    cost("models", "models", "office")
    cost("status", "status", "office")
    idle("idle up", idle_s)
    timed("schedule", "office", "--cron", "0 3 * * *", "--on-data", "--on-drift")
    idle("idle up, with a schedule", idle_s)


if __name__ == "__main__":
    for name in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        del os.environ[name]  # users have none of these
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RADIOFIX_HOME"] = f"{scratch}/home"
        walks, radio, random = Path(scratch) / "walks", office_radio(), np.random.default_rng(1)
        for number in range(12):
            office_walk(radio, random, 200).write(walks / f"walk-{number}.csv")
        if sys.argv[1:2] == ["busy"]:
            beside_busy(walks, sys.argv[2:] or ["tracker", "tcn", "anchors"])
        else:
            everyday(walks, float(sys.argv[1]) if sys.argv[1:] else 600)
