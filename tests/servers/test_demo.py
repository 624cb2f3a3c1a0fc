import json
import os
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil

from radiofix.runtime.ports import claim_port


def with_a_job(processes):
    """All of them, once the low-priority worker has a child."""
    with suppress(psutil.NoSuchProcess):
        return any(one.parent() in processes and one.parent().nice() > os.nice(0) for one in processes) and processes


def test_the_demo_follows_a_walker_ends_on_the_console_and_leaves_the_home_alone(new_home, eventually, is_alive):
    home = new_home({"RADIOFIX_DATABASE_URL": f"postgresql://127.0.0.1:{claim_port('127.0.0.1', 0)}/absent"})
    command, pipes = [sys.executable, "-m", "radiofix", "demo", "--stay", "--json"], subprocess.PIPE
    with subprocess.Popen(command, env=home.environment, stdout=pipes, stderr=pipes, text=True) as demo:
        try:
            link = next(line.strip() for line in demo.stderr if "?code=" in line)
            with httpx.Client(base_url=link.partition("#")[0], headers={"x-radiofix-console": "1"}, timeout=60) as page:
                page.post("v1/session", json={"code": link.partition("?code=")[2]}).raise_for_status()
                assert len(page.get("v1/sites/demo").json()["plans"]) == 2
                eventually(lambda: len(page.get("v1/sites/demo/devices/robot/history").json()["positions"]) > 1)
                assert len(page.get("v1/sites/demo/devices?type=pump&label=ICU").json()["devices"]) == 4
                report = page.get("v1/sites/demo/report?type=pump").json()
                assert [one["name"] for one in report["unseen"]] == ["Pump 12"]
                assert any("ward" in one["zone"] for one in report["zones"])
            started = eventually(lambda: with_a_job(psutil.Process(demo.pid).children(recursive=True)))
        finally:
            demo.terminate()
        walked = json.loads(demo.communicate()[0])
    assert (demo.returncode, walked["n"], walked["simulated"]) == (0, 180, True)
    assert walked["mean_m"] < 2
    assert walked["floor_accuracy"] > 0.9
    assert not home.path.exists()
    assert not [one for one in started if is_alive(one)]
