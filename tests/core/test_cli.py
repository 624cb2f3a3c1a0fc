import json
import subprocess
import sys

import pytest

import radiofix
from radiofix.cli import COMMANDS
from radiofix.types.scans import anchor_id

HEAVY = ("bentoml", "great_expectations", "mlflow", "numpy", "onnxruntime", "pandas", "prefect", "torch")


def run(*arguments, without=HEAVY):
    """As on a base install, where the frameworks cannot be imported."""
    program = f"import sys; sys.modules.update(dict.fromkeys({without})); from radiofix.cli import main; main()"
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)


def test_help_lists_every_command_without_loading_any():
    done = run("--help", without=(*HEAVY, "httpx", "msgspec"))
    assert [line.split()[0] for line in done.stdout.partition("Commands:\n")[2].splitlines() if line[2] != " "] == list(
        COMMANDS
    )


@pytest.mark.parametrize("arguments", [["train", "a", "."], ["up"], ["demo"], ["compare", "a", "."]])
def test_a_missing_extra_is_named_in_one_line(arguments, settings):
    done = run(*arguments)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "radiofix[platform]" in done.stderr


def test_exit_status_tells_done_refused_and_wrong_usage(settings):
    assert json.loads(run("site", "create", "lab", "--set", "max_speed_m_s=7", "--json").stdout)["max_speed_m_s"] == 7
    assert [run("site", "create", *rest).returncode for rest in (["lab"], ["../lab"], [])] == [1, 1, 2]


def test_a_token_is_stored_only_as_a_digest(settings):
    made = json.loads(run("token", "create", "--role", "reader", "--json").stdout)
    assert made["id"] in run("token", "list").stdout
    assert not any(made["token"].encode() in path.read_bytes() for path in settings.home.glob("radiofix.db*"))


def test_a_bad_setting_names_its_variable(settings, monkeypatch):
    monkeypatch.setenv("RADIOFIX_PORT", "http")
    assert "RADIOFIX_PORT" in run("site", "list").stderr


def test_every_export_exists():
    assert [getattr(radiofix, name).__name__ for name in radiofix.__all__] == radiofix.__all__


def test_anchor_ids_ignore_case_and_the_separators_of_a_mac():
    assert {anchor_id(text) for text in ("AA-BB-CC-00-11-22", "aabbcc001122", " aabb.cc00.1122")} == {
        "aa:bb:cc:00:11:22"
    }
    assert [anchor_id(text) for text in ("AP-1", "ap1")] == ["ap-1", "ap1"]
