"""asyncio's own combinators over the host's handles."""

import asyncio
import contextlib
import time
from typing import Any

import loom


@loom.flow
async def cancelled_tasks() -> list[object]:
    """Gives up on three receives, waits on the gate `go`, then reads two messages of `note`."""
    try:
        early = await asyncio.wait_for(loom.receive("note", str), timeout=0.01)
    except TimeoutError:
        early = "timed out"
    listener = asyncio.create_task(loom.receive("note", str))
    await asyncio.sleep(0.01)
    listener.cancel()
    winner, _ = await loom.select(loom.receive("note"), asyncio.sleep(0.01))
    await loom.gate("go")
    return [early, listener.cancelled(), winner, await loom.receive("note"), await loom.receive("note")]


@loom.flow
async def rematch() -> list[object]:
    """Lets a timer, two gates and a receive lose in several ways, and then awaits each to its end."""
    start = time.time()
    timer, expiring = loom.sleep(3600), loom.gate("never", timeout=7200)
    gate, note = loom.gate("go"), loom.receive("note")
    for _ in range(2):
        await loom.select(timer, expiring, gate, note, loom.receive("round"))
        unstarted = asyncio.create_task(note)
        unstarted.cancel()
        await asyncio.wait([unstarted])
    await timer
    rang = time.time()
    with contextlib.suppress(loom.Failure):
        await expiring
    minutes = [round((it - start) / 60) for it in (rang, time.time())]
    return [*minutes, await gate, await asyncio.create_task(note)]


@loom.flow
async def pipeline() -> list[int]:
    """Passes steps' outputs through a queue, and leaves a task running."""
    queue: asyncio.Queue[int] = asyncio.Queue(1)

    async def produce(n: int) -> None:
        await queue.put(await loom.step("double", n))

    async def linger() -> None:
        try:
            await asyncio.sleep(float("inf"))
        finally:
            await loom.step("undo", 9)

    lingering = asyncio.create_task(linger())
    async with asyncio.TaskGroup() as group:
        for n in range(3):
            group.create_task(produce(n))
        outputs = [await queue.get() for _ in range(3)]
    assert not lingering.done()
    return sorted(outputs)


@loom.flow
async def failing_group() -> None:
    """Fails with the failure that stopped a task group."""
    async with asyncio.TaskGroup() as group:
        group.create_task(loom.gate("never"))
        group.create_task(loom.step("decline"))


@loom.flow
async def timed_out_saga() -> None:
    """A saga whose task is cancelled compensates."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None) as deadline, loom.saga() as saga:
            await saga.step(loom.step("double", 3), lambda output: loom.step("undo", output))
            deadline.reschedule(asyncio.get_running_loop().time() + 0.01)
            await loom.gate("never")


@loom.flow
async def to_cancel(how: str) -> None:
    """To be cancelled while it waits in one of asyncio's ways. It reports what reached it."""
    never = asyncio.Event()

    async def beside_a_task() -> None:
        sleeper = asyncio.create_task(asyncio.sleep(3600))
        sleeper.add_done_callback(asyncio.Task.exception)
        await never.wait()

    ways: dict[str, Any] = {
        "sleep": lambda: asyncio.sleep(3600),
        "gate": lambda: asyncio.wait_for(loom.gate("never"), 3600),
        "event": lambda: asyncio.wait_for(never.wait(), 3600),
        "task": beside_a_task,
    }
    try:
        await ways[how]()
    except (loom.Failure, asyncio.CancelledError) as error:
        await asyncio.sleep(0.001)
        await loom.step("echo", "cleanup")
        loom.emit("probe.report", getattr(error, "code", "CancelledError"))
        raise


@loom.tool
async def drowsy(n: int) -> list[int]:
    """A tool may be a coroutine too."""
    return list(await asyncio.gather(asyncio.sleep(0.002, n), asyncio.sleep(0.001, n + 1)))
