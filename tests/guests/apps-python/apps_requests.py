"""Flows that handle requests, declare topics, and reach other executions."""

import asyncio
import contextvars
from dataclasses import dataclass

import loom
from apps_tools import price_of


@dataclass
class Item:
    sku: str
    count: int = 1

    def __post_init__(self) -> None:
        if self.count < 1:
            raise ValueError("the count must be at least 1")


@loom.flow
async def cart() -> int:
    total = 0
    is_closed = False

    @loom.handle
    async def add(item: Item) -> int:
        nonlocal total
        price = await price_of.step(item.sku)
        total += price * item.count
        return total

    @loom.handle("check-out")
    def check_out() -> None:
        nonlocal is_closed
        is_closed = True

    await loom.until(lambda: is_closed)
    await loom.finish_requests()
    return total


QUOTE = loom.request("quote", Item, returns=int)


@loom.flow(requests=[QUOTE], topics={"restock": Item})
async def shop() -> str:
    @loom.handle(QUOTE)
    async def quote(item: Item) -> int:
        return item.count * await price_of.step(item.sku)

    item = await loom.receive("restock", Item)
    return item.sku


@loom.flow
async def buyer(shop_id: str) -> int:
    price = await loom.call(shop_id, QUOTE, Item("apple", 2))
    loom.set_attributes({"shop": shop_id, "price": price})
    await loom.publish("order.placed", Item("apple", 2), id=f"order-{shop_id}")
    return price


@loom.flow
async def packer(item: Item) -> str:
    return f"{item.count} x {item.sku}"


round_number = contextvars.ContextVar[int]("round_number")


@loom.flow
async def desk(round: int) -> str:
    """Has handlers that keep running, and ends in the way that the request `end` names."""
    round_number.set(round)
    ending: str | None = None
    is_busy = False
    released = 0

    @loom.handle
    async def hold(topic: str) -> list[object]:
        loom.emit("desk.holding", topic)
        try:
            return [round_number.get(), await loom.receive(topic)]
        except loom.Failure:
            await price_of.step("cleanup")
            loom.emit("desk.cleaned", topic)
            raise

    @loom.handle
    async def take_turn(name: str) -> None:
        nonlocal is_busy, released
        loom.emit("desk.queued", name)
        await loom.until(lambda: not is_busy)
        is_busy = True
        loom.emit("desk.entered", name)
        await loom.receive("leave")
        released += 1
        is_busy = False

    @loom.handle
    async def hang() -> None:
        loom.emit("desk.hanging")
        await loom.until(lambda: False)

    @loom.handle
    def end(how: str) -> None:
        nonlocal ending
        ending = how

    @loom.handle
    async def misbehave(how: str) -> object:
        match how:
            case "continue":
                loom.continue_as_new(0)
            case "finish":
                await loom.finish_requests()
            case "exit":
                raise SystemExit(3)
            case "condition":
                answers = [False]
                await loom.until(answers.pop)
        return object()

    loom.handle("round", lambda: round)

    try:
        await loom.until(lambda: ending)
    except loom.Failure as failure:
        loom.emit("desk.interrupted", failure.code)
        raise
    if ending == "finish":
        await loom.finish_requests()
        return f"{released} left"
    if ending == "continue":
        loom.continue_as_new(round + 1)
    if ending == "fail":
        raise loom.Failure.permanent("closed", "the desk has closed")
    return "returned"


@loom.flow
async def locker() -> None:
    """The first handler holds a lock, for which the flow and the later handlers wait."""
    lock = asyncio.Lock()

    @loom.handle
    async def enter(name: str) -> None:
        loom.emit("locker.queued", name)
        async with lock:
            loom.emit("locker.entered", name)
            if name == "holder":
                await loom.gate("leave")

    await loom.until(lock.locked)
    async with lock:
        loom.emit("locker.entered", "flow")


@loom.flow
async def idler(how: str) -> None:
    """Waits in a way that only a cancellation ends, and reports what it caught."""
    if how != "until":

        @loom.handle
        async def hold() -> None:
            loom.emit("idler.holding")
            await loom.receive("never")

    try:
        if how == "until":
            await loom.until(lambda: False)
        else:
            await asyncio.wait_for(asyncio.Event().wait(), 3600)
    except BaseException as error:
        loom.emit("idler.caught", error.code if isinstance(error, loom.Failure) else type(error).__name__)
        raise
