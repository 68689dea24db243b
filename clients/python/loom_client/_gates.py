"""Finding an execution's open gate, and answering it so that a retry cannot answer a later gate."""

import re
from dataclasses import dataclass

from ._connection import Connection, Deadline
from ._errors import ApiError, Unconfirmed
from ._types import ENDED, ExecutionState, Waiting
from ._values import fields, segment, snapshot, span

# These times are in seconds.
_LONGEST_POLL = 15.0
_DELIVERY_WAIT = 5.0


@dataclass(frozen=True)
class Sighting:
    """An execution's state at one moment, and the wanted gate if it was open then."""

    state: ExecutionState
    gate: Waiting | None

    def events_path(self) -> str:
        """The path of this execution's events. An id with no generation would name the chain's latest."""
        id = self.state["executionId"]
        return f"/v1/executions/{segment(id if re.search(r'~[0-9]+$', id) else id + '~0')}/events"


async def find_gate(
    connection: Connection, path: str, name: str, deadline: Deadline, *, retry_until: Deadline | None = None
) -> Sighting:
    """Waits until the gate `name` is open, the execution has ended, or the deadline has passed.

    During an outage, this retries until `retry_until`, or else for the client's `retry_for`.
    """
    while True:
        state: ExecutionState = await connection.get(path, {"limit": 0}, retry_until)
        gates = (wait for wait in state["waiting"] if wait["reason"] == "gate" and _has_name(wait, name))
        sighting = Sighting(state, next(gates, None))
        if sighting.gate or state["status"] in ENDED or deadline.has_passed():
            return sighting
        wait = span(min(deadline.remaining(), _LONGEST_POLL))
        next_event = {"from": state["sequence"] + 1, "limit": 1, "wait": wait}
        await connection.get(sighting.events_path(), next_event, retry_until)


def _has_name(gate: Waiting, name: str) -> bool:
    # The first gate with a name has that name as its id, and later gates have `NAME#1` and so on.
    return name in (gate["on"], gate["on"] + "#0", re.sub(r"#[0-9]+$", "", gate["on"]))


async def answer(
    connection: Connection, path: str, name: str, payload: object, digest: str | None, deadline: Deadline
) -> None:
    payload = snapshot(payload)
    sighting = None
    try:
        # With a digest, the caller has already seen the gate open.
        sighting = await find_gate(connection, path, name, Deadline(0) if digest else deadline)
    except ApiError as error:
        # A token may answer without being able to read. The server then refuses any answer that could be a
        # repeat.
        if error.status != 403:
            raise
    if digest is None and sighting and sighting.gate:
        digest = sighting.gate.get("viewDigest")
    try:
        await connection.post(f"{path}/resume", fields(gate=name, payload=payload, view_digest=digest))
    except ApiError as error:
        if not (error.status == 409 and error.is_repeat):
            raise
        if not (sighting and await _was_answered_with(connection, path, sighting, payload)):
            raise Unconfirmed(
                f"a response was lost, and the gate `{name}` has closed, perhaps with this answer: {error}"
            ) from error


async def _was_answered_with(connection: Connection, path: str, sighting: Sighting, payload: object) -> bool:
    if sighting.gate is None:
        return False
    await connection.get(f"{path}/result", {"wait": span(_DELIVERY_WAIT), "until": "parked"})
    sequence = sighting.state["sequence"] + 1
    while True:
        page = await connection.get(sighting.events_path(), {"from": sequence, "archived": True})
        for event in page["events"]:
            metadata = event.get("metadata", {})
            is_answer = event["eventType"] == "EXECUTION_RESUMED" and not metadata.get("domain")
            if is_answer and metadata.get("id") == sighting.gate["on"]:
                return bool(event["payload"].get("payload") == payload)
        if not page["events"]:
            return False
        sequence = page["next"]
