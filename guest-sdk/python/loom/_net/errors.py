"""Converts a failed request into the `OSError` that a library expects, and an uncaught one back again."""

import errno
import functools
import sys
import traceback
from typing import Any

from .. import _host
from .._failure import Failure
from .._sources import PROJECT

NO_NETWORK_IN_FLOW = (
    "a flow cannot reach the network, because a replay would repeat the request; "
    "make the request in a tool, and call the tool with `loom.step`"
)
ONLY_HTTP = "a tool's sockets can only send HTTP/1.1 requests"

# Positions in a traceback.
_CATCHING_FRAME = 0
_RAISING_FRAME = -1


def require_network() -> None:
    """Raises unless a tool is running."""
    if _host.role == "flow":
        # This is not an `OSError`, so that a library does not retry.
        raise RuntimeError(NO_NETWORK_IN_FLOW)
    if _host.role is None:
        raise OSError(errno.ENETDOWN, "top-level code cannot reach the network; make the request in a tool")


def unsupported(problem: str) -> Failure:
    return Failure("http.malformed", f"{ONLY_HTTP}, but {problem}")


def to_os_error(failure: Failure, origin: str) -> OSError:
    message = f"{origin}: {failure.message}"
    if failure.code == "http.denied":
        error = _connection_error(ConnectionRefusedError, errno.EACCES, f"{message}; see the tool's `egress`")
    elif failure.message.endswith("ConnectionRefused"):
        error = _connection_error(ConnectionRefusedError, errno.ECONNREFUSED, message)
    elif failure.message.endswith("ConnectionTimeout"):
        error = _connection_error(TimeoutError, errno.ETIMEDOUT, message)
    else:
        error = _connection_error(ConnectionAbortedError, errno.ECONNABORTED, message)
    return with_failure(error, failure)


def with_failure(error: OSError, failure: Failure) -> OSError:
    """Records the failure that `error` becomes if the tool does not catch it."""
    vars(error)["_loom_failure"] = failure
    return error


def _connection_error(kind: Any, number: int, message: str) -> OSError:
    # `urlopen` wraps an error in `URLError` only until the request is written. Here, even a failure to
    # connect comes later than that, so the error must be a `URLError` already.
    reason: OSError = kind(number, message)
    if "urllib.error" not in sys.modules:
        return reason
    error = _as_url_error(kind)(number, message)
    vars(error)["reason"] = reason
    return error


@functools.cache
def _as_url_error(kind: Any) -> type[OSError]:
    members = {"__module__": kind.__module__, "__init__": kind.__init__, "__str__": kind.__str__}
    return type(kind.__name__, (kind, sys.modules["urllib.error"].URLError), members)


def network_failure(raised: BaseException, details: str) -> Failure | None:
    """Returns the failure that `loom.http` would give, if a library raised `raised` for a failed request."""
    waiting = [raised]
    seen = set()
    while waiting:
        error = waiting.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        if failure := vars(error).get("_loom_failure"):
            return Failure(failure.code, f"{failure.message}\n{details}", kind=failure.kind)
        # An exception that the program itself raised is its own, whatever it was handling at the time.
        if _is_in_project(error, _RAISING_FRAME):
            continue
        # Libraries hide causes with `from None`, so this follows `__context__` even if it is suppressed.
        # But once the program has caught an error, a later error in its `except` block has another cause.
        if error.__context__ is not None and not _is_in_project(error.__context__, _CATCHING_FRAME):
            waiting.append(error.__context__)
        waiting += [link for link in [*error.args, error.__cause__] if isinstance(link, BaseException)]
    return None


def _is_in_project(error: BaseException, frame_index: int) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and frames[frame_index].f_code.co_filename.startswith(PROJECT)
