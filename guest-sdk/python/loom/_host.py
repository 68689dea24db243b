"""The bindings that componentize-py generates, and the role in which the host is running this instance."""

import importlib
import sys
from typing import Any, Literal

role: Literal["flow", "tool"] | None = None
"""None during the build, which runs each module's top level."""


def _binding(name: str) -> Any:
    # They exist only inside a component, but unit tests and editors import the SDK too.
    return importlib.import_module(name) if sys.platform == "wasi" else None


results = _binding("componentize_py_types")
types = _binding("_loom_wit.imports.loom_kernel_types")
syscalls = _binding("_loom_wit.imports.syscalls")
concurrent = _binding("_loom_wit.imports.concurrent")
tool_context = _binding("_loom_wit.imports.tool_context")
http_answers = _binding("_loom_wit.imports.http_answers")
http = _binding("_loom_wit.imports.wasi_http_types")
outgoing_handler = _binding("_loom_wit.imports.outgoing_handler")
streams = _binding("_loom_wit.imports.streams")


def require(needed: Literal["flow", "tool"], call: str) -> None:
    """Raises where the host would trap, so that the traceback names the caller."""
    if role != needed:
        raise RuntimeError(f"`{call}` works only in a running {needed}; move it into a `@loom.{needed}`")


def text(value: str) -> str:
    """Escapes lone surrogates, which a WIT string cannot hold. Inside JSON, the escape means the same."""
    if not isinstance(value, str):
        raise TypeError(f"expected a str, not {value!r}")
    return value.encode(errors="backslashreplace").decode()
