"""Tools, including two that learn of a cancellation."""

import asyncio
import time

import loom


@loom.tool
def price_of(sku: str) -> int:
    if sku == "unknown":
        raise loom.Failure.permanent("no_price", f"`{sku}` has no price")
    return len(sku)


@loom.tool
def crunch(url: str) -> str:
    """Tells the mock server at `url` that it has begun, and works until it is cancelled."""
    loom.tool.is_cancelled()
    loom.http.get(url).success()
    while not loom.tool.is_cancelled():
        time.sleep(0.01)
    return "stopped"


async def render_frames(url: str) -> None:
    try:
        await asyncio.sleep(0)
        loom.http.get(url).success()
        await asyncio.sleep(3600)
    finally:
        loom.tool.emit("render.cleaned")


@loom.tool
async def render(url: str) -> str:
    index, _ = await loom.select(render_frames(url), loom.tool.wait_cancelled())
    return "finished" if index == 0 else "stopped"


@loom.flow
async def use_tool(call: tuple[str, str]) -> None:
    tool, url = call
    loom.emit("tool.returned", await loom.step(tool, url))
