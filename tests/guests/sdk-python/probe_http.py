"""Requests, where they work and where they do not."""

import gc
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


@loom.tool
def read(url: str) -> Any:
    """Posts nothing, and returns the JSON in a 2xx answer."""
    return loom.http.post(url, body="").success().json()


@loom.tool
def reread(url: str) -> list[str]:
    """Returns a refusal's message, and then its body."""
    response = loom.http.get(url)
    try:
        response.success()
    except loom.Failure as failure:
        return [failure.message, response.text()]
    return []


@loom.tool
def litter(url: str) -> int:
    """Leaves responses to the garbage collector: read, partly read and unread."""
    loom.http.get(url).text()
    dicts = [{"n": [n]} for n in range(1000)]
    for method in ("text", "chunk", "success"):
        cycle: list[Any] = [loom.http.get(url)]
        cycle.append(cycle)
        getattr(cycle[0], method)()
        del cycle
        gc.collect()
    return len(dicts)


@loom.tool
def optional(url: str) -> int:
    """Sends values that `str` would spell wrongly."""
    params = {"a": 0, "b": None, "c": True, "d": [1, None, False], "e": ""}
    return loom.http.get(url, params=params, headers={"x-absent": None, "x-count": 2}).status


@loom.flow
async def fetching_flow(url: str) -> int:
    return loom.http.get(url).status


@loom.flow
async def urllib_flow(url: str) -> None:
    from urllib.request import urlopen

    urlopen(url)
