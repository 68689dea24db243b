"""Requests, where they work and where they do not."""

import os
from dataclasses import dataclass
from typing import Any

import loom


@dataclass
class Message:
    url: str
    text: str


@loom.tool
def notify(message: Message) -> Any:
    """Posts a message with a secret, and returns the `id` in the answer."""
    headers = {"authorization": f"Bearer {os.environ['CHAT_TOKEN']}"}
    answer = loom.http.post(message.url, headers=headers, json={"text": message.text}).success()
    return answer.json()["id"]


@loom.tool
def fetch(url: str) -> tuple[int, str | None, str]:
    """Returns an answer's status, a header and its body."""
    loom.tool.report_usage(tokens=3, cost_usd=0.5)
    response = loom.http.get(url, params={"q": "a é"})
    return response.status, response.header("X-Mood"), response.text()


@loom.flow
async def fetching_flow(url: str) -> int:
    return loom.http.get(url).status


@loom.flow
async def urllib_flow(url: str) -> None:
    from urllib.request import urlopen

    urlopen(url)
