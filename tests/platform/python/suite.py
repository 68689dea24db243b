"""Collects the cases in `cases/`, and runs them. `../python.test.js` compares the outcomes.

A case is a function, sync or async, that receives the mock's addresses and returns JSON.
As a program, this file runs the cases on CPython: `suite.py MODULES MOCK_JSON`.
"""

import asyncio
import importlib
import importlib.metadata
import inspect
import json
import sys
import traceback
from types import SimpleNamespace

CASES = {}


def case(*packages, network=False, expected=None):
    """Registers a case that exercises `packages`.

    A case with `network` does not run in a flow. A case with `expected` does not run on CPython.
    """

    def register(function):
        name = f"{function.__module__.removeprefix('cases.')}.{function.__name__}"
        CASES[name] = {"function": function, "packages": packages, "network": network, "expected": expected}
        return function

    return register


def run_sync(name, mock):
    """Returns the case's outcome, or a coroutine for `finish` if the case is async."""
    try:
        result = CASES[name]["function"](SimpleNamespace(**mock))
        return result if inspect.iscoroutine(result) else {"json": json.dumps(result)}
    except Exception:
        return {"error": traceback.format_exc()}


async def finish(outcome):
    try:
        return {"json": json.dumps(await outcome)} if inspect.iscoroutine(outcome) else outcome
    except Exception:
        return {"error": traceback.format_exc()}


def is_async(name):
    return inspect.iscoroutinefunction(CASES[name]["function"])


def main(modules, mock):
    for module in modules.split(","):
        importlib.import_module(f"cases.{module}")
    report = []
    for name, entry in CASES.items():
        if entry["expected"] is None:
            outcome = asyncio.run(finish(run_sync(name, json.loads(mock))))
        else:
            outcome = {"json": json.dumps(entry["expected"])}
        packages = [f"{package}=={importlib.metadata.version(package)}" for package in entry["packages"]]
        report.append({"name": name, "packages": packages, "network": entry["network"], **outcome})
    print(json.dumps(report))


if __name__ == "__main__":
    # The cases register with the module `suite`, which is not this copy of it.
    importlib.import_module("suite").main(*sys.argv[1:])
