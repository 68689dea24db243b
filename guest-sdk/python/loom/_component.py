"""The component's side of `describe`, `run` and `call`. componentize-py looks for `Flow` and `Tool`."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from . import _host, _json, _sources, _tracebacks
from ._exports import Continue, Export, registry
from ._failure import Failure, leaves, parse, to_host
from ._loop import FlowLoop, Loop
from .http import NO_NETWORK

_NETWORK_EVENTS = frozenset({"socket.__new__", "socket.getaddrinfo", "urllib.Request"})

_descriptions: dict[str, str] = {}


def load(module: str) -> None:
    """Imports the program during the build. If that fails, it leaves the reason for `loom build`."""
    # The host bounds a payload's size, and so an integer's.
    sys.set_int_max_str_digits(0)
    sys.addaudithook(_refuse_sockets)
    if problem := _import(module) or _describe(module):
        Path(_sources.PROJECT, ".problem").write_text(_host.text(problem), encoding="utf-8")
        raise SystemExit(1)


def _import(module: str) -> str | None:
    spec = None if "." in module or module in sys.modules else importlib.util.find_spec(module)
    if spec is None or spec.origin != f"{_sources.PROJECT}{module}.py":
        return f"{module}.py cannot be imported, as its name holds a dot or is another module's; rename it"
    try:
        try:
            importlib.import_module(module)
        finally:
            _sources.pack(module)
    except BaseException as error:
        return _tracebacks.explain(error)
    return None


def _describe(module: str) -> str | None:
    for role, exports in registry.items():
        described = []
        for export in exports.values():
            try:
                described.append(export.describe())
            except Exception as error:
                return _tracebacks.explain(error, _origin(export))
        _descriptions[role] = _json.encode(described)
    if not any(registry.values()):
        return f"{module}.py holds no flow or tool; decorate a function with `@loom.flow` or `@loom.tool`"
    return None


def _origin(export: Export) -> _tracebacks.Place:
    code = inspect.unwrap(export.function).__code__
    return code.co_filename, code.co_firstlineno, code.co_name


def _refuse_sockets(event: str, _: object) -> None:
    """Gives `urllib`, `requests` and the like an error that says what to do."""
    if event in _NETWORK_EVENTS and _host.role:
        in_tool = "a tool has no sockets; make the request with `loom.http`"
        raise RuntimeError(NO_NETWORK if _host.role == "flow" else in_tool)


def _dispatch(role: Literal["flow", "tool"], id: str, text: str, run: Callable[..., Any]) -> Any:
    _host.role = role
    if (export := registry[role].get(id)) is None:
        known = ", ".join(registry[role])
        failure = Failure("not_found", f"this component has no {role} `{id}`; it has {known}")
        raise _host.results.Err(to_host(failure))
    try:
        input = parse(text, export.input_type, "invalid_input", f"the input of {role} `{id}`")
        return run(export.function(input) if export.parameters else export.function())
    except BaseException as raised:
        error = raised
    if all(isinstance(leaf, Continue) for leaf in leaves(error)):
        return _host.types.Ending_Continued(leaves(error)[0].args[0])
    raise _host.results.Err(to_host(_as_failure(error, export)))


def _as_failure(raised: BaseException, export: Export) -> Failure:
    """Of a group, the first error gives the code. The message names all the others, and every cause."""
    errors = [leaf for leaf in leaves(raised) if not isinstance(leaf, Continue)]
    first = errors[0]
    related = _tracebacks.related(raised, first)
    if isinstance(first, Failure):
        failure = first
        failure.message = f"{first.message}{related}"
    else:
        failure = Failure.permanent("error", _tracebacks.explain_alone(first, _origin(export)) + related)
    # If any branch of a tool may have taken effect, then so may the whole.
    if _host.role == "tool" and any(isinstance(it, Failure) and it.kind == "unknown" for it in errors):
        failure.kind = "unknown"
    return failure


class Flow:
    def describe(self) -> str:
        return _descriptions["flow"]

    def run(self, id: str, input: str) -> Any:
        def finish(coroutine: Any) -> Any:
            return _host.types.Ending_Completed(_json.encode(FlowLoop().run(coroutine)))

        return _dispatch("flow", id, input, finish)


class Tool:
    def describe(self) -> str:
        return _descriptions["tool"]

    def call(self, id: str, input: str) -> Any:
        def finish(output: Any) -> str:
            return _json.encode(Loop().run(output) if inspect.iscoroutine(output) else output)

        # The bindings raise and catch `Err` for a `result`, but not for an alias of one.
        try:
            return _host.results.Ok(_dispatch("tool", id, input, finish))
        except _host.results.Err as error:
            return error
