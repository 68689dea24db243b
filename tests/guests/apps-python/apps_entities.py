"""Entities, and a flow that calls them."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import loom
from apps_tools import price_of


@loom.entity
@dataclass
class Account:
    """A customer's balance."""

    balance: int = 0
    purchases: list[str] = field(default_factory=list)

    @loom.entity.handler
    def deposit(self, amount: int) -> int:
        self.balance += amount
        return self.balance

    @loom.entity.handler
    async def buy(self, sku: str) -> int:
        self.purchases.append(sku)
        self.balance -= await price_of.step(sku)
        if self.balance < 0:
            raise loom.Failure.permanent("overdrawn", f"{loom.entity.key()} cannot pay for {sku}")
        return self.balance

    @loom.entity.query
    def statement(self) -> list[str]:
        return self.purchases


@loom.flow
async def shopper(key: str) -> list[str]:
    account = loom.entity(Account, key)
    await account.deposit(100)
    await account.call(Account.buy, "apple")
    return await account.call(Account.statement)


@loom.flow
async def caller_by_name(key: str) -> list[object]:
    account = loom.entity("account", key)
    try:
        await account.buy("unaffordable")
    except loom.Failure as failure:
        return [failure.code, await account.call("deposit", 1, returns=float)]
    return []


@loom.entity
@dataclass
class ScratchPad:
    """Its handlers do what an entity must survive."""

    notes: list[str] = field(default_factory=list)
    loose: Any = None

    @loom.entity.handler
    def note(self, text: str) -> list[str]:
        self.notes.append(text)
        return self.notes

    @loom.entity.handler
    async def spoil(self, how: str) -> object:
        self.notes.append(how)
        match how:
            case "wrong type":
                self.notes.append(1)  # type: ignore[arg-type]
            case "large state":
                self.notes.append("x" * 100_000)
            case "bad output":
                return object()
            case "continue":
                loom.continue_as_new()
            case "handle":
                loom.handle("extra", lambda: None)
            case "deadlock":
                await loom.until(lambda: False)
            case "wait":
                loom.emit("pad.waiting")
                await loom.receive("never")
        return None

    @loom.entity.handler(name="leave-open")
    async def leave_open(self) -> None:
        self.task = asyncio.create_task(loom.receive("late", str))
        asyncio.get_running_loop().call_later(3600, print)
        await price_of.step("wait")

    @loom.entity.handler
    async def take_late(self) -> str:
        return await loom.receive("late", str)

    @loom.entity.handler
    def swap_loose(self) -> list[object]:
        """Reports what is left of things that JSON does not keep, and then stores such things again."""
        seen = [type(self.loose).__name__, hasattr(self, "task")]
        self.loose = (1, 2)
        return seen

    @loom.entity.query
    def read(self) -> list[str]:
        return self.notes

    @loom.entity.query
    def noisy(self) -> None:
        loom.emit("pad.read")


@loom.entity
@dataclass
class NumberPad:
    """It cannot read the state of a `ScratchPad`."""

    notes: list[int] = field(default_factory=list)

    @loom.entity.handler
    def note(self, text: str) -> None:
        self.notes.append(len(text))
