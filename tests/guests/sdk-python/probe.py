"""The Rust SDK's probe in Python: the same flows and tools, making the same calls with the same JSON.

What only Python has is in the modules that it imports.
"""

import asyncio
import contextlib
import random
import time
import uuid
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn, TypedDict

import loom
import probe_asyncio
import probe_cleanup
import probe_http
import probe_links
import probe_projections
import probe_runtime
import probe_values

__all__ = [
    "probe_asyncio",
    "probe_cleanup",
    "probe_http",
    "probe_links",
    "probe_projections",
    "probe_runtime",
    "probe_values",
]

Natural = Annotated[int, {"minimum": 0}]


class Limit(TypedDict):
    limit: int


class Declined(TypedDict):
    OverLimit: Limit


@dataclass
class Identity:
    execution: str
    step: str
    attempt: int
    keyed: bool


@loom.tool
def echo(value: Any) -> Any:
    """Returns its input."""
    return value


@loom.tool
def double(n: Natural) -> int:
    """Doubles a number."""
    return n * 2


@loom.tool
def nap(ms: int) -> int:
    """Takes this many milliseconds."""
    time.sleep(ms / 1000)
    return ms


@loom.tool
def flaky(succeed_on: int) -> int:
    """Fails until the given attempt."""
    number = loom.tool.attempt().number
    if number < succeed_on:
        raise loom.Failure.transient("busy", "not yet", retry_after=0.005)
    return number


@loom.tool
def decline() -> None:
    """Always fails, with typed data."""
    raise loom.Failure.permanent(
        "declined", "the card was declined", data={"OverLimit": {"limit": 2**64 - 1}}
    )


@loom.tool
def undo(what: int) -> None:
    """Records that something was undone."""
    loom.tool.emit("probe.undone", what)


@loom.tool
def whoami() -> Identity:
    """Reports its attempt."""
    attempt = loom.tool.attempt()
    loom.tool.progress("looking")
    loom.tool.emit("probe.tool", attempt.step_id)
    return Identity(attempt.execution_id, attempt.step_id, attempt.number, bool(attempt.idempotency_key))


async def failure_of(work: Awaitable[object]) -> loom.Failure | None:
    try:
        await work
    except loom.Failure as failure:
        return failure
    return None


async def code(work: Awaitable[object]) -> str | None:
    failure = await failure_of(work)
    return failure.root().code if failure else None


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@loom.flow
async def big(n: Natural) -> int:
    """Passes an integer through a tool and a decision."""
    return loom.decide("n", await loom.step("echo", n, returns=int))


@loom.flow
async def records() -> list[object]:
    """Uses every call that does not wait, and repeats a step's name."""
    carrier = loom.decide("carrier", "post", details="it is the cheapest")
    route = "new" if loom.patched("new-route") else "old"
    loom.emit("probe.routed", {"carrier": carrier, "route": route})
    steps = [await loom.step(whoami), await loom.step(whoami), await loom.step(whoami, id="third")]
    # Rust's `json!` sorts keys.
    return [loom.execution_id(), carrier, route, [dict(sorted(vars(step).items())) for step in steps]]


@loom.flow
async def publish() -> None:
    """Patches a surface in every way."""
    ui = loom.surface("ui")
    ui.set("title", "Order")
    ui.merge("totals", {"items": 1})
    ui.append("log", "packed")
    ui.increment("totals.items", 2)
    ui.remove("title")


@loom.flow
async def clock() -> list[bool]:
    """Sleeps in three ways, and reports whether the clock moved at least as far each time."""
    start = now_ms()
    await loom.sleep(0.02)
    relative = now_ms() - start >= 20
    await loom.sleep_until((start + 60) / 1000)
    absolute = now_ms() - start >= 60
    time.sleep(0.02)
    return [relative, absolute, now_ms() - start >= 80]


@loom.flow
async def entropy() -> Any:
    """Draws on chance and the clock around a sleep."""
    first, name, start = random.random(), str(uuid.uuid4()), now_ms()
    await asyncio.sleep(0.05)
    elapsed = now_ms() - start
    return await loom.step(echo, [first, name, elapsed, random.random()])


@loom.flow
async def ask(timeout_ms: Natural) -> int | None:
    """Asks for a number, and gives `null` after this many milliseconds."""
    try:
        number: int = await loom.gate(
            "number", Natural, view="Pick a number", correlation_key="ticket-7", timeout=timeout_ms / 1000
        )
    except loom.Failure as failure:
        if failure.is_timeout():
            return None
        raise
    return number


@loom.flow
async def countdown(left: Natural) -> str:
    """Continues as new this many times, and returns the last execution's id."""
    if left > 0:
        loom.continue_as_new(left - 1)
    return loom.execution_id()


@loom.flow(id="other-name", version="2.1.0")
async def renamed(flag: bool) -> bool:
    """Has an id and a version of its own."""
    return not flag


async def after(ms: int) -> int:
    await loom.sleep(ms / 1000)
    return ms


@loom.flow
async def joined() -> tuple[int, int, int]:
    """Joins two steps and a timer."""
    return await asyncio.gather(double.step(1), double.step(2), after(10))


@loom.flow
async def race(ms: int) -> tuple[object, int]:
    """Races a gate against a timer of this many milliseconds, then goes on without the loser."""
    index, answer = await loom.select(loom.gate("go", str), loom.sleep(ms / 1000))
    return answer if index == 0 else "timer", await double.step(21)


@loom.flow
async def unordered() -> list[int]:
    """Lists timers in the order that they fire."""
    timers = [asyncio.create_task(after(ms)) for ms in (300, 100, 200)]
    return [await timer for timer in asyncio.as_completed(timers)]


@loom.flow
async def wide(steps: int) -> int:
    """Opens this many steps at once, and sums their outputs."""
    return sum(await asyncio.gather(*(double.step(n) for n in range(1, steps + 1))))


@loom.flow
async def bounded() -> tuple[list[int], int]:
    """Returns the results of `parallel`, and the most items that were ever in flight."""
    running = peak = 0

    async def item(ms: int) -> int:
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        await after(ms)
        running -= 1
        return ms

    return await loom.parallel(3, map(item, [60, 10, 40, 20, 50, 30])), peak


@loom.flow
async def bounded_failure() -> tuple[str | None, list[str]]:
    """Returns the failure of `parallel`, and what each item did."""
    trace = []

    async def item(ms: int) -> None:
        trace.append(f"start {ms}")
        await after(ms)
        trace.append(f"end {ms}")
        raise loom.Failure.permanent(f"failed_{ms}", "on purpose")

    return await code(loom.parallel(2, [item(200), item(10), item(20)])), trace


@loom.flow
async def deadlock() -> None:
    """Waits for nothing that can happen."""
    await asyncio.Event().wait()


@loom.flow
async def stale_receive() -> tuple[bool, str, str]:
    """Lets a receive time out, waits on the gate `go`, then reads two messages of `note`."""
    early = await code(loom.timeout(0.01, loom.receive("note", str)))
    await loom.gate("go", None)
    return early == "loom.timeout", await loom.receive("note", str), await loom.receive("note", str)


@loom.flow
async def set_aside() -> tuple[str, str]:
    """Keeps a race's loser. A new receive gets the first message of `note`, and the old one the second."""
    old = loom.receive("note", str)
    listener = asyncio.create_task(old)
    await asyncio.wait([listener, asyncio.create_task(loom.sleep(0.01))], return_when=asyncio.FIRST_COMPLETED)
    if not listener.cancel():
        return listener.result(), "too early"
    await loom.gate("go", None)
    return await loom.receive("note", str), await old


@loom.flow
async def retries() -> list[object]:
    """A step that recovers, one that runs out of attempts, and one that runs out of time."""
    quick = loom.Retry(max_attempts=3, backoff=0.01)
    recovered = await loom.step(flaky, 3, id="warm-up", retry=quick, timeout=5)
    exhausted = await code(loom.step(flaky, 4, retry=quick))
    return [recovered, exhausted, await code(loom.step(nap, 2000, retry=loom.Retry(1), timeout=0.05))]


@loom.flow
async def typed() -> list[tuple[str, int]]:
    """Recovers a tool's data, first directly and then through a child."""
    found = []
    for failure in [await failure_of(loom.step(decline)), await failure_of(loom.child(declining))]:
        if failure and (declined := failure.data_as(Declined)):
            found.append((failure.root().code, declined["OverLimit"]["limit"]))
    return found


@loom.flow
async def declining() -> None:
    """Fails with its tool's failure."""
    await loom.step(decline)


async def give_up() -> NoReturn:
    raise loom.Failure.permanent("gave_up", "on purpose", data=7)


async def report(work: Awaitable[object]) -> list[object] | None:
    if not (failure := await failure_of(work)):
        return None
    failed = [also.root().code for also in failure.failed_compensations]
    return [failure.code, failure.data_as(int), failed, failure.is_cancelled()]


@loom.flow
async def unwind() -> object:
    """Unwinds past a compensator that fails."""

    async def body() -> None:
        async with loom.saga() as saga:
            await saga.step(double.step(1), undo.step)
            saga.on_failure(loom.step(decline))
            await saga.step(double.step(2), undo.step)
            await give_up()

    return await report(body())


@loom.flow
async def dropped_step() -> object:
    """Undoes a step that was in flight when `gather` failed."""

    async def body() -> None:
        async with loom.saga() as saga:
            await asyncio.gather(saga.step(nap.step(100), undo.step), give_up())

    return await report(body())


@loom.flow
async def cancel_body() -> None:
    """To be cancelled while it waits on the gate `hold`. The timeout around the saga must let it unwind."""

    async def body() -> None:
        async with loom.saga() as saga:
            await saga.step(double.step(1), undo.step)
            await saga.step(double.step(2), undo.step)
            await loom.gate("hold", None)

    loom.emit("probe.report", await report(loom.timeout(3600, body())))


@loom.flow
async def cancel_compensator(ms: int) -> None:
    """To be cancelled while its compensator `nap` takes this many milliseconds."""

    async def body() -> None:
        async with loom.saga() as saga:
            saga.on_failure(undo.step(1))
            saga.on_failure(nap.step(ms))
            await give_up()

    loom.emit("probe.report", await report(body()))


@loom.flow
async def family() -> list[object]:
    """A child with the grant that it needs, one without, and one that continues as new."""
    granted = await loom.child(doubling, 21, id="first", grants=["double"])
    return [granted, await code(doubling.child(1, grants=[])), await countdown.child(2)]


@loom.flow
async def doubling(n: int) -> tuple[str, int]:
    """Returns its own id, and twice its input."""
    return loom.execution_id(), await double.step(n)


@loom.flow
async def forget() -> None:
    """Ends at once, and leaves a child waiting."""
    loom.child(waiting, id="background").fire_and_forget()


@loom.flow
async def impatient() -> tuple[str | None, str | None]:
    """Stops waiting for two children. The attached one is cancelled, and the detached one waits on."""
    return await asyncio.gather(
        code(loom.timeout(0.05, loom.child(waiting, id="attached"))),
        code(loom.timeout(0.05, loom.child(waiting, id="detached", detached=True))),
    )


@loom.flow
async def waiting() -> str:
    """Returns the answer to the gate `go`."""
    return await loom.gate("go", str)


@loom.flow
async def polyglot(n: int) -> Any:
    """Calls a tool and a child by name, so that a manifest can bind them to other languages."""
    return await loom.child("doubling", await loom.step("double", n))


@loom.flow
async def wrong_undo() -> list[str]:
    """Offers a saga what cannot undo a step, and then a tool. Only that last step may run."""
    wrong: list[Any] = [after, doubling, doubling.child, "undo"]
    refusals = []
    with contextlib.suppress(loom.Failure):
        async with loom.saga() as saga:
            for it in wrong:
                try:
                    await saga.step(double.step(1), undo=it)
                except TypeError as error:
                    refusals.append(str(error))
            await saga.step(double.step(2), undo=undo)
            await give_up()
    return refusals
