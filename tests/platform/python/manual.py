"""The examples in `docs/python.md` that need packages."""

import os

import loom
import requests
from pydantic import BaseModel, Field


class Line(BaseModel):
    sku: str = Field(alias="SKU")
    count: int = Field(1, gt=0)


@loom.tool
def total(lines: list[Line]) -> int:
    return sum(line.count for line in lines)


class Message(BaseModel):
    url: str
    text: str


@loom.tool
def notify(message: Message) -> int:
    headers = {"authorization": f"Bearer {os.environ['TOKEN']}"}
    answer = requests.post(message.url, headers=headers, json={"text": message.text}, timeout=10)
    answer.raise_for_status()
    return answer.status_code


@loom.flow
async def examples(url: str) -> list[int]:
    count = await loom.step(total, [Line(SKU="a"), Line(SKU="b", count=2)])
    return [count, await loom.step(notify, Message(url=url, text="hello"))]
