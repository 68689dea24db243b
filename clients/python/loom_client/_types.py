"""The options that calls take, and the records that they return.

A record is the server's JSON, so its keys are those of the HTTP API. The types list the common keys.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

from ._values import Duration, Time

Status: TypeAlias = Literal[
    "pending", "running", "suspended", "completed", "failed", "cancelled", "continued"
]
ENDED: tuple[Status, ...] = ("completed", "failed", "cancelled")
Attributes: TypeAlias = Mapping[str, str | float | bool]
ScopedAction: TypeAlias = Literal["watch", "send", "call", "answer", "cancel"]
FieldValue: TypeAlias = str | float | bool | None
"""The value of an indexed field of a projection."""
Conditions: TypeAlias = Mapping[
    str, FieldValue | Mapping[Literal["eq", "ne", "lt", "lte", "gt", "gte"], FieldValue]
]
"""Gives each field a value, or comparisons that it must all pass."""


@dataclass(frozen=True)
class Message:
    """A message that is stored together with a start."""

    topic: str
    payload: object = None
    id: str | None = None


@dataclass(frozen=True)
class Request:
    """A request that is stored together with a start."""

    name: str
    payload: object = None
    id: str | None = None


class StartOptions(TypedDict, total=False):
    id: str
    """A second start with this id joins the first. By default the client generates an id."""
    attributes: Attributes
    """Values that `list` can find the execution by."""
    message: Message
    """A first message. A start that joins an execution sends the message too."""
    subject: str
    """The data subject whose data the execution holds."""
    at: Time
    """The execution does not begin before this time."""
    after: Duration
    """The execution does not begin until this long after the start."""
    priority: int
    """Moves the execution forward in queues, or back if it is negative."""
    if_ended: Literal["join", "anew"]
    """What to do if an execution with this id has ended."""


class Filters(TypedDict, total=False):
    flow: str
    status: Status
    attributes: Attributes
    id_prefix: str
    since: Time
    until: Time
    older_than: Duration
    newer_than: Duration
    subject: str
    waiting_on: str
    reason: str
    code: str
    step: str
    module: str
    forked_from: str
    held: bool


class ScheduleOptions(TypedDict, total=False):
    input: object
    time_zone: str
    subject: str
    overlap: str
    catch_up: str
    paused: bool


class Budget(TypedDict, total=False):
    """The most that a tenant's attempts may use."""

    time: Duration
    bytes: int | str
    tokens: int
    cost_usd: float
    per: Duration
    """The count starts again at each multiple of this time. By default it never does."""


class Waiting(TypedDict):
    """One thing that an execution waits on."""

    executionId: str
    reason: str
    on: str
    until: NotRequired[int]
    message: NotRequired[str]
    view: NotRequired[Any]
    viewDigest: NotRequired[str]
    answerSchema: NotRequired[Any]
    correlationKey: NotRequired[str]


class _Execution(TypedDict):
    executionId: str
    workflowId: str
    status: Status
    sequence: int
    startedAt: int
    updatedAt: int
    tenant: NotRequired[str]


class ExecutionSummary(_Execution):
    """One execution in a list."""

    waitingOn: NotRequired[str]
    reason: NotRequired[str]
    code: NotRequired[str]
    step: NotRequired[str]


class ExecutionState(_Execution):
    input: Any
    waiting: list[Waiting]
    attributes: NotRequired[dict[str, Any]]
    surfaces: NotRequired[dict[str, Any]]
    output: NotRequired[Any]
    error: NotRequired[dict[str, Any]]


class ExecutionStatus(TypedDict):
    """An execution's status. Only a token with `read` gets the result, or what the execution waits on."""

    executionId: str
    status: Status
    waiting: NotRequired[list[Waiting]]
    output: NotRequired[Any]
    error: NotRequired[dict[str, Any]]
    withheld: NotRequired[bool]


class Event(TypedDict):
    """An event of an execution's log."""

    position: str
    """The event's place in its chain. Pass it as `after` to continue a stream from here."""
    executionId: str
    eventType: str
    sequence: int
    timestamp: int
    payload: Any
    metadata: NotRequired[dict[str, Any]]


class ToolProgress(TypedDict):
    """What a running tool has reported. Loom does not store it."""

    executionId: str
    step: str
    attempt: int
    delta: Any


class Schedule(TypedDict):
    name: str
    flow: str
    cron: str
    overlap: str
    catchUp: str
    paused: bool
    refused: bool
    inManifest: bool
    timeZone: NotRequired[str]
    input: NotRequired[Any]
    tenant: NotRequired[str]
    subject: NotRequired[str]
    nextAt: NotRequired[int]
    lastRun: NotRequired[Any]


class TranscriptMessage(TypedDict):
    """One message of an agent's conversation. Its `payload` has the `role` and the `text`."""

    executionId: str
    sequence: int
    timestamp: int
    payload: dict[str, Any]


class ScopedToken(TypedDict):
    """A short-lived token for one execution or entity."""

    token: str
    expiresAt: int
    executionId: str


class ApprovalLink(TypedDict):
    """A link to a page that answers one opening of a gate. Whoever has the URL can answer."""

    url: str
    expiresAt: int


class Tenant(TypedDict):
    name: str
    source: Literal["manifest", "api"]
    budget: NotRequired[dict[str, Any]]


class Row(TypedDict):
    """A projection's state for one execution."""

    executionId: str
    flow: str
    state: Any


class RowPage(TypedDict):
    rows: list[Row]
    next: NotRequired[str]


class Total(TypedDict):
    count: int
    sums: dict[str, float]


class GroupTotal(Total):
    key: FieldValue


class Totals(TypedDict):
    groups: list[GroupTotal]
    """One total for each value of the field `group_by`."""
    total: Total


class ProjectionInfo(TypedDict):
    name: str
    flows: list[str]
    index: list[str]
    rows: int
    status: Literal["live", "rebuilding", "set-aside"]
    version: NotRequired[str]
    error: NotRequired[str]


class ViewInfo(TypedDict):
    name: str
    flows: list[str]
    acrossExecutions: bool


class ViewFrame(TypedDict):
    """A view at one moment. Each value in it is text to display, and is never markup."""

    name: str
    executionId: NotRequired[str]
    sequence: int
    digest: str
    ended: bool
    root: dict[str, Any]
    """A component. Each has an `id` and a `type`, and a row or a column has `children`."""
