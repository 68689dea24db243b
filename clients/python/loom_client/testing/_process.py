"""The `loom test-server` process."""

import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from typing import IO, cast

from .._errors import LoomError

_KEPT_ERROR_LINES = 50
_EXIT_TIMEOUT = 10


class ServerProcess:
    """The server exits when its stdin closes, so it cannot outlive this process."""

    def __init__(self, arguments: Sequence[str]) -> None:
        binary = os.environ.get("LOOM_BIN") or "loom"
        # LOOM_SERVER is the address of a real server, which a test must not touch.
        environment = {name: value for name, value in os.environ.items() if name != "LOOM_SERVER"}
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                [binary, "test-server", *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=environment
            )
        except OSError as error:
            raise LoomError(f"cannot run `{binary}`: {error}; put `loom` on PATH, or set LOOM_BIN") from error
        self._last_errors: deque[str] = deque(maxlen=_KEPT_ERROR_LINES)
        self._forwarder = threading.Thread(target=self._forward_stderr, daemon=True)
        self._forwarder.start()
        try:
            line = cast("IO[bytes]", self._process.stdout).readline()
            address = json.loads(line) if line else None
        except BaseException:
            self._process.kill()
            self.stop()
            raise
        if address is None:
            self.stop()
            raise LoomError(f"`loom test-server` did not start:\n{''.join(self._last_errors)}")
        self.url: str = address["url"]
        self.token: str = address["token"]

    def _forward_stderr(self) -> None:
        with cast("IO[bytes]", self._process.stderr) as stderr:
            for line in stderr:
                text = line.decode(errors="replace")
                self._last_errors.append(text)
                sys.stderr.write(text)

    def stop(self) -> None:
        cast("IO[bytes]", self._process.stdin).close()
        try:
            self._process.wait(_EXIT_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._forwarder.join(_EXIT_TIMEOUT)
        cast("IO[bytes]", self._process.stdout).close()
