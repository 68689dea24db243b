"""Implements the component's exports: `load`, `describe`, `run` and `call`.

componentize-py finds the exports by their class names, `Build`, `Flow` and `Tool`.
"""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any, Literal

from . import _build, _exports, _host, _json, _randomness, _sources, _tracebacks
from ._build import heap, interpreter, rehearsal
from ._entities import running as entities
from ._entities.definition import Entity
from ._exports import ContinueAsNew, FunctionExport, registry
from ._failure import Failure, leaf_exceptions, parse, to_host
from ._loop import FlowLoop, Loop
from ._outcomes import as_failure
from ._projections import Projection

_descriptions: dict[str, str] = {}
_flow_loop = FlowLoop()
"""An instance runs only one flow, so its loop can be in the snapshot."""


def prepare() -> None:
    """Runs once, before componentize-py takes the first snapshot."""
    # Python's limit on an integer's digits is not needed, because the host limits the size of a payload.
    sys.set_int_max_str_digits(0)
    interpreter.prepare()
    _randomness.install()
    rehearsal.rehearse(Flow().run, Tool().call)
    heap.freeze()


def _run_top_level(module: str) -> str | None:
    """Imports the user's program, and describes its exports. Returns an error message if that fails."""
    spec = None if "." in module or module in sys.modules else importlib.util.find_spec(module)
    if spec is None or spec.origin != f"{_sources.PROJECT}{module}.py":
        return (
            f"{module}.py cannot be imported, because its name contains a dot "
            "or clashes with another module; rename it"
        )
    try:
        importlib.import_module(module)
    except BaseException as error:
        return _build.extensions.explain(error, _tracebacks.format_error(error))
    return _describe_exports(module)


def _describe_exports(module: str) -> str | None:
    """Fills in `_descriptions`. Returns an error message if that fails."""
    for role, exports in registry.items():
        described = []
        for export in exports.values():
            try:
                described.append(export.describe())
            except Exception as error:
                return _tracebacks.format_error(error, export.origin())
        _descriptions[role] = _json.encode(described)
    if not any(registry.values()):
        return f"{module}.py defines no flow or tool; decorate a function with `@loom.flow` or `@loom.tool`"
    return None


def _dispatch(role: Literal["flow", "tool"], id: str, run: Callable[[Any], Any]) -> Any:
    """Finds an export, and passes it to `run`. Turns whatever that raises into the result for the host."""
    _host.role = role
    # componentize-py does these two things in an instance's first call, but that call was the build's.
    for name, value in _host.environment.get_environment():
        os.environ[name] = value
    _randomness.reseed()
    if (export := registry[role].get(id)) is None:
        known = ", ".join(registry[role])
        failure = Failure("not_found", f"this component has no {role} `{id}`; it has {known}")
        raise _host.results.Err(to_host(failure))
    _exports.running = export
    try:
        return run(export)
    except BaseException as raised:
        error = raised
    if all(isinstance(leaf, ContinueAsNew) for leaf in leaf_exceptions(error)):
        return _host.types.Ending_Continued(leaf_exceptions(error)[0].args[0])
    raise _host.results.Err(to_host(as_failure(error, export.origin())))


def _invoke(export: FunctionExport, text: str) -> Any:
    input = parse(text, export.input_type, "invalid_input", f"the input of {export.role} `{export.id}`")
    return export.function(input) if export.parameters else export.function()


class Build:
    def load(self, files: bytes) -> None:
        if problem := _build.load(files, _run_top_level):
            raise _host.results.Err(_host.wit_string(problem))


class Flow:
    def describe(self) -> str:
        return _descriptions["flow"]

    def run(self, id: str, input: str) -> Any:
        def finish(export: Entity | Projection | FunctionExport) -> Any:
            if isinstance(export, Entity):
                output = entities.run(export, _json.decode(input), _flow_loop)
            elif isinstance(export, Projection):
                output = export.run(input)
            else:
                output = _flow_loop.run(_invoke(export, input))
            return _host.types.Ending_Completed(_json.encode(output))

        return _dispatch("flow", id, finish)


class Tool:
    def describe(self) -> str:
        return _descriptions["tool"]

    def call(self, id: str, input: str) -> Any:
        def finish(export: FunctionExport) -> str:
            output = _invoke(export, input)
            return _json.encode(Loop().run(output) if inspect.iscoroutine(output) else output)

        # The bindings catch a raised `Err` only if the WIT type is written as `result`. `call` returns
        # `outcome`, which is an alias, so it must return `Ok` or `Err` itself.
        try:
            return _host.results.Ok(_dispatch("tool", id, finish))
        except _host.results.Err as error:
            return error
