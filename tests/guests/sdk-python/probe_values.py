"""Values that must arrive as they were meant, or be refused."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import loom


@dataclass
class Full:
    order: str


@dataclass
class Partial:
    order: str
    cents: int


@dataclass
class Defaulted:
    order: str
    cents: int = 0


@dataclass
class Void:
    order: str


class FullDict(TypedDict):
    order: str


class PartialDict(TypedDict):
    order: str
    cents: int


class FullRow(NamedTuple):
    order: str


class PartialRow(NamedTuple):
    order: str
    cents: int


@dataclass
class Card:
    kind: Literal["card"]


@dataclass
class Bank:
    kind: Literal["bank"]
    iban: str


@dataclass
class Either:
    next: "Either | Or | None"
    value: int


@dataclass
class Or:
    next: "Either | Or | None"
    value: str


class Level(Enum):
    ONE = 1


@dataclass
class Purge:
    dry_run: bool = False
    inside: list["Purge"] = field(default_factory=list)


class PurgeDict(TypedDict):
    dryRun: NotRequired[bool]


TYPES: dict[str, Any] = {
    "refund": Full | Partial,
    "optional": Full | None,
    "nested": Annotated[Full | int, "a refund"] | Partial | None,
    "list": list[Full] | list[Partial],
    "dict": dict[str, Full | Partial],
    "typed dict": FullDict | PartialDict,
    "named tuple": FullRow | PartialRow,
    "defaulted": Defaulted | Full,
    "twins": Full | Void,
    "tagged": Card | Bank,
    "fallback": Defaulted | dict[str, Any],
    "recursive": Either | Or,
    "number": float | int | bool,
    "literal": Literal[0, 1] | bool,
    "enum": Level,
    "day": datetime | date,
    "decimal": Decimal | str,
    "amount": Annotated[int, {"minimum": 1}],
    "purge": Purge,
    "purge dict": PurgeDict,
}


@loom.flow
async def read_as(cases: list[tuple[str, Any]]) -> list[str]:
    """Reads each value as a step's output of the named type. It gives the `repr`, or the refusal."""
    results = []
    for kind, value in cases:
        try:
            results.append(repr(await loom.step("echo", value, returns=TYPES[kind])))
        except loom.Failure as failure:
            results.append(str(failure))
    return results


@loom.tool
def refund(request: Full | Partial) -> str:
    return repr(request)


@loom.flow
async def refund_part() -> str:
    return await loom.step(refund, Partial("o1", 500))


@loom.flow
async def purge(request: Purge) -> list[str]:
    """Gives the refusals of an answer to the gate `purge`, and of a message on that topic."""
    refusals = []
    for wait in (loom.gate, loom.receive):
        try:
            await wait("purge", Purge)
        except loom.Failure as failure:
            refusals.append(str(failure))
    return refusals


def wrong_calls() -> dict[str, Callable[[], Any]]:
    api: Any = loom
    nan = float("nan")
    return {
        "sleep None": lambda: api.sleep(None),
        "sleep True": lambda: api.sleep(True),
        "sleep NaN": lambda: api.sleep(nan),
        "sleep 5M": lambda: api.sleep("5M"),
        "until None": lambda: api.sleep_until(None),
        "until False": lambda: api.sleep_until(False),
        "until NaN": lambda: api.sleep_until(nan),
        "until naive": lambda: api.sleep_until(datetime(2001, 1, 1)),
        "until milliseconds": lambda: api.timeout(0.001, api.sleep_until(1_800_000_000_000)),
        "negative timeout": lambda: api.gate("never", timeout=-1),
        "negative attempts": lambda: api.step("echo", retry=api.Retry(-1)),
        "half an attempt": lambda: api.step("echo", retry=api.Retry(2.5)),
        "retry False": lambda: api.step("echo", retry=False),
        "grants as text": lambda: api.child("doubling", 1, grants="double"),
        "number key": lambda: api.step("echo", [{"a": {1: "one"}}]),
        "None key": lambda: api.step("echo", {None: 1}),
        "Decimal NaN": lambda: api.step("echo", Decimal("NaN")),
        "bytes": lambda: api.step("echo", b"a"),
        "unreadable output": lambda: api.step("undo", 99, returns=bytes),
        "foreign rule": lambda: api.gate("never", Annotated[int, range(5)], timeout=0),
        "unknown keyword": lambda: api.gate("never", Annotated[int, {"min": 0}], timeout=0),
        "schema for a type": lambda: api.gate("never", {"type": "object"}),
        "failure kind": lambda: api.Failure("a", "b", kind="retry"),
        "failure pause": lambda: api.Failure.transient("a", "b", retry_after="5M"),
        "empty event": lambda: api.emit(""),
        "event with a newline": lambda: api.emit("a\nb"),
        "reserved event": lambda: api.emit("__loom"),
        "merge a list": lambda: api.surface().merge("a", [1]),
        "add text": lambda: api.surface().increment("a", Decimal(1)),
        "long path": lambda: api.surface().set("a." * 40, 1),
    }


@loom.flow
async def wrong_arguments() -> dict[str, object]:
    """Says how many wrong calls it made, and which raised neither `TypeError` nor `ValueError`."""
    missed = []
    for name, call in wrong_calls().items():
        try:
            with contextlib.suppress(loom.Failure):
                if asyncio.iscoroutine(result := call()):
                    await result
            missed.append(name)
        except (TypeError, ValueError):
            pass
    # These are right.
    await loom.sleep(timedelta(seconds=-1))
    await loom.sleep_until(datetime.now(UTC).isoformat())
    await loom.step("echo", {"1": "one"})
    return {"made": len(wrong_calls()), "missed": missed}


@loom.tool
async def chained(is_group: bool) -> None:
    """Fails with a `Failure` that has two causes, alone or in a group."""
    try:
        try:
            raise KeyError("innermost")
        except KeyError:
            raise OSError("middle")  # noqa: B904 (it tests `__context__`)
    except OSError as error:
        failure = loom.Failure.permanent("declined", "outermost")
        failure.__cause__ = error
    raise ExceptionGroup("both", [failure, ValueError("sibling")]) if is_group else failure


@loom.flow
async def unreadable_step(has_tool: bool) -> None:
    """A saga's step succeeds, but its output cannot be read."""
    undo: Any = forget_count if has_tool else lambda output: loom.step("undo", output)
    async with loom.saga() as saga:
        await saga.step(loom.step("echo", 7, returns=str), undo)


@loom.tool
def forget_count(count: int) -> None:
    loom.tool.emit("probe.undone", count)
