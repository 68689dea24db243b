"""Reads server-sent events, and reconnects until the stream's `end` event."""

import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from ._connection import Connection
from ._errors import Unavailable


@dataclass(frozen=True)
class StreamMessage:
    name: str
    id: str
    data: Any


class _Parser:
    """Splits bytes into messages. It works on bytes, because JSON may hold Unicode's other line breaks."""

    def __init__(self) -> None:
        self._unfinished_line = bytearray()
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> list[StreamMessage]:
        messages = []
        *line_ends, rest = chunk.split(b"\n")
        for line_end in line_ends:
            line = (bytes(self._unfinished_line) + line_end).removesuffix(b"\r")
            self._unfinished_line.clear()
            if line:
                name, _, value = line.partition(b":")
                self._fields[name] = value.removeprefix(b" ")
                continue
            if b"data" in self._fields:
                event = self._fields.get(b"event", b"").decode()
                event_id = self._fields.get(b"id", b"").decode()
                messages.append(StreamMessage(event, event_id, json.loads(self._fields[b"data"])))
            self._fields.clear()
        self._unfinished_line += rest
        return messages


async def follow(
    connection: Connection, path: str, last_id: str | None, query: Mapping[str, Any] | None = None
) -> AsyncGenerator[StreamMessage, None]:
    backoff = connection.backoff()
    while True:
        parser = _Parser()
        headers = {"last-event-id": last_id} if last_id else {}
        try:
            async with aclosing(connection.stream(path, query=query, headers=headers)) as chunks:
                async for chunk in chunks:
                    backoff = connection.backoff()
                    for message in parser.feed(chunk):
                        if message.name == "end":
                            return
                        last_id = message.id or last_id
                        yield message
            raise Unavailable("the server closed a stream before its end")
        except Unavailable as error:
            await backoff.pause(error)
