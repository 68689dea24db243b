"""Serves an entity's requests, or answers one query.

The host may replace the instance between any two requests, and then only the state's JSON survives. So every
handler gets an object that was freshly read from that JSON. The object of a handler that fails is dropped.
"""

import inspect
import json
from typing import Any

from .. import _host, _json
from .._failure import Failure, from_host, load
from .._loop import FlowLoop
from .._outcomes import as_failure, reply
from .definition import Entity, Method

_key: str | None = None


def current_key() -> str:
    _host.require_component("loom.entity.key")
    if _key is None:
        raise RuntimeError("`loom.entity.key` works only in a running entity's handler or query")
    return _key


def run(entity: Entity, input: Any, loop: FlowLoop) -> object:
    """Returns the output of the query that `input` names. With no query, serves requests until cancelled."""
    global _key
    if not isinstance(input, dict) or not isinstance(input.get("key"), str):
        raise Failure("invalid_input", f"`{entity.id}` is an entity; call one of its handlers with a key")
    _key = input["key"]
    state = _State(entity, _json.encode(input["state"]) if "state" in input else None)
    if "query" in input:
        return _invoke(entity, input["query"], state.take(), input.get("payload"))
    raise _serve_until_cancelled(entity, state, loop)


class _State:
    """An entity's committed state."""

    def __init__(self, entity: Entity, text: str | None) -> None:
        self.text = text
        """The state's JSON. It is `None` until a request has succeeded."""
        self._entity = entity
        self._unused: object = None
        """An object that was read from `text`, and that no handler has seen."""

    def take(self) -> object:
        """Returns an object that the caller may change."""
        value = self._unused
        self._unused = None
        if value is not None:
            return value
        # The initial state also passes through JSON, which turns the `0` in `total: float = 0` into a float.
        text = _json.encode(self._entity.kind()) if self.text is None else self.text
        return self.read(text, "stored")

    def read(self, text: str, adjective: str) -> object:
        what = f"the {adjective} state of `{self._entity.id}`"
        return load(json.loads(text), self._entity.kind, "invalid_state", what)

    def commit(self, text: str, unused: object) -> None:
        self.text = text
        self._unused = unused


def _serve_until_cancelled(entity: Entity, state: _State, loop: FlowLoop) -> Failure:
    while loop.cancellation is None:
        handle = _host.requests.accept()
        outcome = _host.concurrent.next().outcome
        if isinstance(outcome, _host.results.Err):
            return from_host(outcome.value)
        request = json.loads(outcome.value)
        _serve(entity, state, loop, handle, request["name"], request["payload"])
    return loop.cancellation


def _serve(entity: Entity, state: _State, loop: FlowLoop, handle: int, name: str, payload: object) -> None:
    try:
        value = state.take()
        output = _json.encode(_run_handler(entity, name, value, payload, loop))
        text = _json.encode(value)
        has_changed = text != state.text
        # Storing a state that cannot be read back would make every later request fail.
        unused = state.read(text, "new") if has_changed else None
    except BaseException as error:
        method = entity.methods.get(name)
        failure = as_failure(error, method.origin() if method else None)
    else:
        if reply(handle, output, text if has_changed else None):
            state.commit(text, unused)
        return
    reply(handle, failure)


def _run_handler(entity: Entity, name: str, value: object, payload: object, loop: FlowLoop) -> object:
    async def handler() -> object:
        output = _invoke(entity, name, value, payload)
        return await output if inspect.isawaitable(output) else output

    try:
        return loop.run(handler())
    finally:
        loop.abandon_all()


def _invoke(entity: Entity, name: str, value: object, payload: object) -> object:
    method: Method | None = entity.methods.get(name)
    if method is None:
        raise Failure(
            "not_found", f"`{entity.id}` has no handler `{name}`; it has {', '.join(entity.methods)}"
        )
    # Looking the method up on the object keeps any decorator that is above the SDK's.
    bound = getattr(value, entity.attributes[name])
    if not method.parameters:
        return bound()
    return bound(load(payload, method.input_type, "invalid_input", f"the payload of `{name}`"))
