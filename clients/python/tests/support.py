"""A proxy that loses responses, and a real `loom serve` that can be killed."""

import http.client
import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from loom_client import Worker


def until(condition: Callable[[], object]) -> None:
    """Waits until `condition` holds. The time limit only turns a hang into a failure."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


@contextmanager
def running(worker: Worker) -> Iterator[None]:
    thread = threading.Thread(target=worker.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        worker.stop()
        until(lambda: not thread.is_alive())


@dataclass
class Loss:
    """Loses the next response that holds `text` and whose path holds `path`. It first calls `then`."""

    path: str
    text: bytes = b""
    then: Callable[[], object] = lambda: None
    delivers: bool = False
    """If true, the client gets the response after all."""


class Proxy(ThreadingHTTPServer):
    """Passes calls on to `target`. While that is `None`, it drops each connection."""

    request_queue_size = 128

    def __init__(self, target: str | None) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target = target
        self.losses: list[Loss] = []
        self.refusals: list[int] = []
        """The statuses that the next calls get, without reaching the server."""
        self.stream_limit: int | None = None
        """The number of bytes after which each stream is cut."""
        self.calls: list[tuple[str, bytes]] = []
        self.dropped: list[str] = []
        self.open_calls: set[object] = set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.target = None
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    server: Proxy

    def handle(self) -> None:
        self.server.open_calls.add(self)
        try:
            super().handle()
        finally:
            self.server.open_calls.remove(self)

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.calls.append((self.path, body))
        if self.server.refusals:
            return self.send_error(self.server.refusals.pop(0))
        if (target := self.server.target) is None:
            return self.server.dropped.append(self.path)
        upstream = http.client.HTTPConnection(target.removeprefix("http://"))
        with suppress(OSError, http.client.HTTPException), closing(upstream):
            upstream.request(self.command, self.path, body, dict(self.headers))
            with upstream.getresponse() as response:
                if response.getheader("content-type") == "text/event-stream":
                    return self._stream(response)
                return self._respond(response.status, response.read())

    do_POST = do_GET

    def _respond(self, status: int, content: bytes) -> None:
        for loss in self.server.losses:
            if loss.path in self.path and loss.text in content:
                self.server.losses.remove(loss)
                loss.then()
                if loss.delivers:
                    break
                return
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _stream(self, response: http.client.HTTPResponse) -> None:
        self.send_response(200)
        self.end_headers()
        room = self.server.stream_limit or 2**30
        while room > 0 and (chunk := response.read1()):
            self.wfile.write(chunk[:room])
            room -= len(chunk)

    def log_message(self, format: str, *args: object) -> None:
        pass


class RealServer:
    """`loom serve` on the data folder in the working directory. `proxy` is its address across restarts."""

    def __init__(self, proxy: Proxy, log: Path) -> None:
        self._proxy = proxy
        self._log = log
        self.start()
        self.token = Path(".loom/token").read_text().strip()

    def start(self) -> None:
        with self._log.open("w") as log:
            self._process = subprocess.Popen(["loom", "serve", "--listen", "127.0.0.1:0"], stderr=log)
        until(lambda: '/"}\n' in self._log.read_text() or self._process.poll() is not None)
        lines = [line for line in self._log.read_text().splitlines() if '"url"' in line]
        assert lines, self._log.read_text()
        self._proxy.target = json.loads(lines[0])["url"].rstrip("/")

    def kill(self) -> None:
        self._proxy.target = None
        self._process.kill()
        self._process.wait()
