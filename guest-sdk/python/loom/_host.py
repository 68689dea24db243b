"""Gives access to the bindings that componentize-py generates, and tracks this instance's role."""

import importlib
import sys
from typing import Any, Literal

role: Literal["flow", "tool", "projection"] | None = None
"""What the host is running in this instance. It is `None` while the build runs each module's top level."""


IS_IN_COMPONENT = sys.platform == "wasi"
"""False where a unit test or an editor has imported the SDK."""

_NEEDS_HOST = "works only when Loom runs the code; start it with `loom run`, `loom test` or a test server"


class _MissingBinding:
    """Takes the place of a binding outside a component."""

    def __getattr__(self, name: str) -> Any:
        # Tools such as pytest and doctest probe every global for private names.
        if name.startswith("_"):
            raise AttributeError(name)
        raise RuntimeError(f"this call {_NEEDS_HOST}")


def _binding(name: str) -> Any:
    return importlib.import_module(name) if IS_IN_COMPONENT else _MissingBinding()


results = _binding("componentize_py_types")
types = _binding("_loom_wit.imports.loom_kernel_types")
syscalls = _binding("_loom_wit.imports.syscalls")
concurrent = _binding("_loom_wit.imports.concurrent")
requests = _binding("_loom_wit.imports.requests")
environment = _binding("_loom_wit.imports.environment")
tool_context = _binding("_loom_wit.imports.tool_context")
http_answers = _binding("_loom_wit.imports.http_answers")
http = _binding("_loom_wit.imports.wasi_http_types")
outgoing_handler = _binding("_loom_wit.imports.outgoing_handler")
streams = _binding("_loom_wit.imports.streams")
poll = _binding("_loom_wit.imports.poll")
monotonic_clock = _binding("_loom_wit.imports.monotonic_clock")


def require_component(call: str) -> None:
    if not IS_IN_COMPONENT:
        raise RuntimeError(f"`{call}` {_NEEDS_HOST}")


def require_role(needed: Literal["flow", "tool"], call: str) -> None:
    """Raises if this instance has the wrong role for `call`.

    The host would trap on such a call. An exception is more useful, because its traceback shows the caller.
    """
    if role != needed:
        require_component(call)
        raise RuntimeError(f"`{call}` works only in a running {needed}; move it into a `@loom.{needed}`")


def wit_string(value: str) -> str:
    """Escapes lone surrogates, which a WIT string cannot contain.

    In JSON text this loses nothing, because the escape decodes to the same surrogate.
    """
    if not isinstance(value, str):
        raise TypeError(f"expected a str, not {value!r}")
    return value.encode(errors="backslashreplace").decode()
