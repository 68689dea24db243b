"""Runs the SDK's own path through a flow and a tool, before any of a user's code is loaded.

Python specializes bytecode and fills caches as code first runs. Without a rehearsal, every call would do that again.
"""

import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .. import _host, _tasks
from .._exports import flow, registry
from .._invocations import step
from .._tool import tool

_ROUNDS = 20


class _EchoingHost:
    """Stands in for the host. It completes each step with the step's input."""

    def execute(self, task: Any) -> int:
        self._input = task.input
        return 0

    def next(self) -> SimpleNamespace:
        return SimpleNamespace(handle=0, outcome=_host.results.Ok(self._input))

    def get_environment(self) -> list[tuple[str, str]]:
        return []


def rehearse(run_flow: Callable[[str, str], object], call_tool: Callable[[str, str], object]) -> None:
    @tool
    def echo(item: dict[str, list[int | str]]) -> dict[str, list[int | str]]:
        return item

    @flow
    async def repeat(count: int) -> list[object]:
        item: dict[str, list[int | str]] = {"items": [count, "text"]}
        return [await step(echo, item) for _ in range(count)]

    real = _host.concurrent, _host.environment
    _host.concurrent = _host.environment = _EchoingHost()
    for _ in range(_ROUNDS):
        run_flow("repeat", "3")
        call_tool("echo", '{"items":[1,"text"]}')
    _host.concurrent, _host.environment = real
    _host.role = None
    # The order of a set of tasks depends on their numbers.
    _tasks.numbers = itertools.count()
    for exports in registry.values():
        exports.clear()
