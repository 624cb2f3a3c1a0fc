"""Follows the manual for test_manual.py, in one process so that the frameworks are imported once."""

import ast
import asyncio
import json
import os
import sys
import time
from contextlib import closing

import pandas
import typer

import radiofix
from radiofix.cli import app, main
from radiofix.db.connections import connect
from radiofix.models import methods
from radiofix.settings import Settings
from radiofix.store.access.tokens import Role, create_token
from radiofix.store.sites import site_exists

settings = Settings.load()
full_options = methods.method_options


def brief_options(name, changes, paper=False):
    brief = {"epochs": 1} if hasattr(methods.load_method(name).Options(), "epochs") else {}
    return full_options(name, {**changes, **brief}, paper)


def new_token(role):
    with closing(connect(settings)) as database:
        return create_token(database, role)


def run(arguments):
    if arguments[:2] == ["site", "create"] and site_exists(settings, arguments[2]):  # each page starts afresh
        arguments[2] += f"-{time.monotonic_ns()}"
    sys.argv = ["radiofix", *(new_token(Role.READER)[1].id if word == "ID" else word for word in arguments)]
    try:
        main()
    except SystemExit as end:
        assert not end.code, end.code


def check_usage(arguments):
    command, context = typer.main.get_command(app), None
    while hasattr(command, "get_command") and arguments and not arguments[0].startswith("-"):
        command, arguments = command.get_command(context, arguments[0]), arguments[1:]
    command.make_context("radiofix", arguments)


def execute(program):
    """With the names that the manual takes as given."""
    given = {"token": os.environ["RADIOFIX_TOKEN"], "home": str(settings.home), "pandas": pandas}
    given |= {"AsyncClient": radiofix.AsyncClient}
    program = program.replace("http://127.0.0.1:3000", settings.url).replace("print(news)", "break")
    if running := eval(compile(program, "manual", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), given):
        asyncio.run(running)


if __name__ == "__main__":
    methods.method_options = brief_options
    os.environ["RADIOFIX_TOKEN"] = new_token(Role.ADMIN)[0]
    failed = []
    for step in json.load(sys.stdin):
        print(step, file=sys.stderr, flush=True)
        try:
            if "program" in step:
                execute(step["program"])
            else:
                (run if step["run"] else check_usage)(step["arguments"])
        except Exception as error:
            failed.append(f"{step}: {error!r}")
    sys.exit("\n".join(failed) or None)
