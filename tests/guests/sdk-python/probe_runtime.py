"""The interpreter, which is a snapshot of the build: values, chance, imports and tracebacks."""

import os
import random
import secrets
import time
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, Literal

import loom


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Parcel:
    size: Size
    price: Decimal
    sent: datetime | None = None
    speed: Literal["slow", "fast"] = "slow"
    tags: set[str] = field(default_factory=set)
    inside: list["Parcel"] = field(default_factory=list)


@loom.flow
async def call(request: tuple[str, Any]) -> Any:
    """Gives a tool's output, or its failure's code and message."""
    try:
        return await loom.step(*request, retry=loom.Retry(2, backoff=0.001))
    except loom.Failure as failure:
        return {"code": failure.code, "message": failure.message}


@loom.tool
def repack(parcel: Parcel) -> Parcel:
    """Works only if every field has its own type."""
    total = sum((inner.price for inner in parcel.inside), parcel.price)
    sent = parcel.sent and parcel.sent.replace(year=2031)
    return Parcel(Size[parcel.size.name], total, sent, parcel.speed, parcel.tags | {"a"})


@loom.flow
async def awkward_json() -> list[bool]:
    """Whether each value comes back from a tool as it went."""
    return [await loom.step("echo", value) == value for value in (10**5000, "é\0\ud800😀", 0.1)]


@loom.flow
async def not_a_number() -> None:
    await loom.step("echo", float("nan"))


@loom.flow
async def conversions() -> list[str]:
    """Reads numbers as another type. It gives each result's `repr`, or the failure's code."""
    odd = 2**53 + 1
    either = float | int
    cases = [(odd, either), (10**400, either), (odd, float), (float(odd), int), (5, float), (5.0, int)]
    results = []
    for number, kind in cases:
        try:
            results.append(f"{await loom.step('echo', number, returns=kind)!r:.20}")
        except loom.Failure as failure:
            results.append(failure.code)
    return results


def observe() -> dict[str, object]:
    chance = [random.random(), str(uuid.uuid4()), secrets.token_hex(8)]
    return {"chance": chance, "time": time.time(), "environment": sorted(os.environ)}


@loom.tool
def surroundings() -> dict[str, object]:
    return observe()


@loom.flow
async def snapshot() -> list[object]:
    """What a flow and two attempts of a tool find around them."""
    return [observe(), await loom.step(surroundings), await loom.step(surroundings)]


@loom.tool
def save(text: str) -> str:
    """Writes to a granted folder, and reads that back."""
    Path("/out/note.txt").write_text(text)
    return Path("/out/note.txt").read_text()


@loom.flow
async def late_imports() -> list[object]:
    """Uses modules that nothing imported during the build."""
    import statistics
    import zoneinfo  # noqa: F401 (it imports a module whose name it computes)

    from late import module

    return [
        module.ANSWER,
        statistics.median([1, 5, 9]),
        datetime.strptime("2030", "%Y").year,
        *"é".encode("cp437"),
    ]


@loom.tool
def buggy(key: str) -> int:
    return {"known": 1}[key]


@loom.flow
async def misused() -> None:
    loom.tool.attempt()


@loom.flow
async def wordy_sleep(duration: Any) -> None:
    await loom.sleep(duration)
