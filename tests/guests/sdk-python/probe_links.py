"""Mailing an approval link. The Rust probe has the same flow."""

import asyncio
from dataclasses import dataclass

import loom


@dataclass
class Approval:
    approved: bool


@loom.flow
async def mailed(cents: int) -> bool:
    answer, _ = await asyncio.gather(
        loom.gate("approval", Approval, view={"cents": cents}),
        loom.step("mail", {"link": {"gate": "approval", "for": "ann@example.com"}}),
    )
    return bool(answer.approved)
