"""Cleanup that must run to its end. Each `undo` step leaves a `probe.undone` event."""

import asyncio
from collections.abc import AsyncIterator

import loom


async def idle() -> None:
    await loom.gate("idle")


async def brief() -> None:
    try:
        await loom.gate("brief")
    finally:
        await loom.step("undo", 1)


async def thorough() -> None:
    """Its cleanup outlasts that of `brief`, and waits in several ways."""
    try:
        await loom.gate("thorough")
    except loom.Failure:
        await asyncio.sleep(0.05)
        await asyncio.gather(loom.step("undo", 2))
        try:
            await asyncio.wait_for(loom.gate("never"), 0.01)
        except TimeoutError:
            await loom.step("undo", 3)
        raise


async def stubborn() -> None:
    """Ignores the cancellation, so only the flow's end can stop it."""
    while True:
        try:
            await loom.receive("never")
        except loom.Failure:
            await loom.step("undo", 4)


async def leases() -> AsyncIterator[int]:
    try:
        yield 5
    finally:
        await loom.step("undo", 5)


@loom.flow
async def branches(how: str) -> None:
    """To be cancelled while it waits."""
    match how:
        case "gather":
            await asyncio.gather(idle(), brief(), thorough(), stubborn())
        case "group":
            async with asyncio.TaskGroup() as group:
                for branch in (brief, thorough):
                    group.create_task(branch())
        case "generator":
            async for _ in leases():
                await idle()
        case "kept generator":
            kept = leases()
            await anext(kept)
            await idle()


@loom.flow
async def continuing_saga(is_first: bool) -> None:
    """Continues as new from inside a task group, which must not count as the saga's failure."""
    if is_first:
        async with loom.saga() as saga, asyncio.TaskGroup():
            saga.on_failure(loom.step("undo", 1))
            loom.continue_as_new(False)


@loom.flow
async def late_saga() -> None:
    """A timeout stops a saga whose compensator fails."""

    async def body() -> None:
        async with loom.saga() as saga:
            saga.on_failure(loom.step("decline"))
            await idle()

    await loom.timeout(0.01, body())
