"""Turns the end of a flow, a tool or a handler into the outcome that the host records."""

from . import _host, _tracebacks
from ._exports import ContinueAsNew
from ._failure import Failure, leaf_exceptions, to_host
from ._net.errors import network_failure

_CONTINUED_IN_HANDLER = "a handler cannot call `loom.continue_as_new`; only a flow's own function can"


def as_failure(raised: BaseException, origin: _tracebacks.Frame | None) -> Failure:
    """Converts any exception into a `Failure` whose message lists all of the exception's causes.

    In an exception group, the first exception supplies the code, and the message lists the others.
    """
    errors = [leaf for leaf in leaf_exceptions(raised) if not isinstance(leaf, ContinueAsNew)]
    if not errors:
        return Failure.permanent("error", _CONTINUED_IN_HANDLER)
    first = errors[0]
    related = _tracebacks.format_related(raised, first)
    if isinstance(first, Failure):
        failure = first
        failure.message = f"{first.message}{related}"
    else:
        failure = Failure.permanent("error", _tracebacks.format_single(first, origin) + related)
        failure = network_failure(first, failure.message) or failure
    # If any branch of a tool may have taken effect, then the tool as a whole may have.
    has_unknown = any(isinstance(error, Failure) and error.kind == "unknown" for error in errors)
    if _host.role == "tool" and has_unknown:
        failure.kind = "unknown"
    return failure


def reply(request: int, outcome: str | Failure, state: str | None = None) -> bool:
    """Replies to a request with JSON text or a failure.

    Returns false if a value is too large. The host has then given the caller a failure instead.
    """
    results = _host.results
    result = results.Err(to_host(outcome)) if isinstance(outcome, Failure) else results.Ok(outcome)
    try:
        _host.requests.reply(request, result, state)
    except results.Err:
        return False
    return True
