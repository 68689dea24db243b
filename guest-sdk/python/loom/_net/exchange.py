"""One request and its response on `wasi:http`. Both `loom.http` and the sockets are built on it."""

import time
import weakref
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from .. import _host
from .._failure import Failure

CHUNK_BYTES = 64 << 10
_MAX_NANOSECONDS = 2**63
_MAX_UNREAD_WRITES = 4
"""The host buffers fewer writes than this. If it has taken more, it has admitted the request."""


class RequestHead(NamedTuple):
    method: str
    is_https: bool
    authority: str
    target: str
    """The path and the query."""
    headers: list[tuple[str, bytes]]
    has_body: bool
    connect_timeout: float | None = None


class Exchange:
    """A request in progress. No method blocks except `wait`, and a failure is raised as `Failure`.

    The host refuses a request beyond the tool's `max-requests`. With `may_queue`, the exchange then waits for
    another to close, and starts again.
    """

    _open_count: ClassVar[int] = 0
    _max_open: ClassVar[int] = 2**32
    """The tool's `max-requests`, as far as the host's refusals have revealed it."""

    def __init__(self, head: RequestHead, may_queue: bool = False) -> None:
        self.status: int | None = None
        self.headers: list[tuple[str, bytes]] = []
        self.may_queue = may_queue
        self.is_queued = True
        self.unsent = bytearray()
        self._head = head
        self._is_body_complete = False
        self._first_writes: list[bytes] = []
        """The start of the body, which is kept in case the request must start again."""
        self._others_open = 0
        self._resources: dict[str, Any] = {}
        # The host traps if a body is dropped before its stream, and the garbage collector frees objects in
        # any order. `finalize` keeps the resources alive until `_release` drops them in the right order.
        self.close = weakref.finalize(self, Exchange._release, self._resources)

    @staticmethod
    def _release(resources: dict[str, Any]) -> None:
        Exchange._open_count -= bool(resources)
        while resources:
            resources.popitem()[1].finalizer()

    @property
    def is_uploading(self) -> bool:
        return "upload" in self._resources

    @property
    def must_finish_upload(self) -> bool:
        """True if the server has accepted the request before it has all of the body."""
        return self.is_uploading and self.status is not None and self.status < 300

    def write(self, data: bytes) -> None:
        """Adds to the request's body. The data is dropped if the host has stopped reading the body."""
        if self.status is None or self.is_uploading:
            self.unsent += data

    def end_body(self) -> None:
        self._is_body_complete = True

    def advance(self) -> None:
        """Sends what the host will take, and sets `status` and `headers` if the response has arrived."""
        if self.is_queued:
            if self.may_queue and Exchange._open_count >= Exchange._max_open:
                return
            self._start()
        if self.is_uploading:
            self._upload()
        if self.status is None and (ready := self._resources["pending"].get()) is not None:
            self._receive(ready.value)
        if self.status is not None and not self.is_uploading:
            self.unsent.clear()

    def _start(self) -> None:
        try:
            request = _build_request(self._head)
        except _host.results.Err:
            raise malformed() from None
        body = request.body() if self._head.has_body else None
        try:
            pending = _host.outgoing_handler.handle(request, _build_options(self._head))
        except _host.results.Err as error:
            raise _transport_failure(error.value) from None
        self.is_queued = False
        self._others_open = Exchange._open_count
        Exchange._open_count += 1
        self._resources["pending"] = pending
        if body is not None:
            self._resources.update(request_body=body, upload=body.write())

    def _upload(self) -> None:
        stream = self._resources["upload"]
        try:
            while self.unsent and (allowed := stream.check_write()):
                chunk = bytes(self.unsent[: min(allowed, CHUNK_BYTES)])
                stream.write(chunk)
                del self.unsent[: len(chunk)]
                if len(self._first_writes) < _MAX_UNREAD_WRITES:
                    self._first_writes.append(chunk)
        except _host.results.Err:
            # The host has stopped reading the body. The pending response reports the cause.
            self._resources.pop("upload").finalizer()
            return
        if self._is_body_complete and not self.unsent:
            self._resources.pop("upload").finalizer()
            try:
                _host.http.OutgoingBody.finish(self._resources.pop("request_body"), None)
            except _host.results.Err as error:
                raise _transport_failure(error.value) from None

    def _receive(self, result: Any) -> None:
        if isinstance(result, _host.results.Err):
            is_over_limit = isinstance(result.value, _host.http.ErrorCode_ConnectionLimitReached)
            if not (is_over_limit and self.may_queue):
                raise _transport_failure(result.value)
            self._queue_again()
            return
        response = result.value
        self.status = response.status()
        with response.headers() as headers:
            self.headers = headers.entries()
        body = response.consume()
        self._resources.update(response=response, response_body=body, download=body.stream())

    def _queue_again(self) -> None:
        Exchange._max_open = max(1, min(Exchange._max_open, self._others_open))
        Exchange._release(self._resources)
        self.unsent[:0] = b"".join(self._first_writes)
        self._first_writes.clear()
        self.is_queued = True
        # If no other request was open, none can close and make room. The next refusal is then final.
        self.may_queue = self._others_open > 0 or Exchange._open_count > 0
        self.advance()

    def read(self) -> bytes | None:
        """Returns the part of the response's body that has arrived, or `None` at the end of the body."""
        if "download" not in self._resources:
            return None
        try:
            return bytes(self._resources["download"].read(CHUNK_BYTES))
        except _host.results.Err as error:
            self.close_response()
            if isinstance(error.value, _host.streams.StreamError_Closed):
                return None
            code = _host.http.http_error_code(error.value.value)
        raise _transport_failure(code or _host.http.ErrorCode_HttpResponseIncomplete())

    def close_response(self) -> None:
        """Stops reading the response. An upload that is still in progress goes on."""
        if not self.is_uploading:
            self.close()
        for name in ("download", "response_body", "response"):
            if name in self._resources:
                self._resources.pop(name).finalizer()

    def sources(self, wants_body: bool) -> list[Any]:
        """Returns the resources that can let this exchange advance. A queued exchange has none."""
        names = ["upload"] if self.unsent else []
        if self.status is None:
            names.append("pending")
        elif wants_body:
            names.append("download")
        return [self._resources[name] for name in names if name in self._resources]


def wait(sources: Iterable[Any], timeout: float | None = None) -> None:
    """Blocks until one of `sources` is ready, or until `timeout` seconds have passed."""
    pollables = [source.subscribe() for source in sources]
    if not pollables and timeout is not None:
        time.sleep(timeout)
        return
    try:
        if timeout is not None:
            pollables.append(_host.monotonic_clock.subscribe_duration(_nanoseconds(timeout)))
        _host.poll.poll(pollables)
    finally:
        for pollable in pollables:
            pollable.finalizer()


def _nanoseconds(seconds: float) -> int:
    return int(min(seconds * 1e9, _MAX_NANOSECONDS))


def _build_request(head: RequestHead) -> Any:
    wasi = _host.http
    entries = [(_host.wit_string(name), value) for name, value in head.headers]
    request = wasi.OutgoingRequest(wasi.Fields.from_list(entries))
    request.set_method(wasi.Method_Other(_host.wit_string(head.method)))
    request.set_scheme(wasi.Scheme_Https() if head.is_https else wasi.Scheme_Http())
    request.set_authority(_host.wit_string(head.authority))
    request.set_path_with_query(head.target)
    return request


def _build_options(head: RequestHead) -> Any:
    if not head.connect_timeout:
        return None
    options = _host.http.RequestOptions()
    options.set_connect_timeout(_nanoseconds(head.connect_timeout))
    return options


def no_answer(reason: str) -> Failure:
    return Failure.transient("http.network", f"the request got no answer: {reason}")


def malformed() -> Failure:
    return Failure("http.malformed", "the request's method, URL or headers are not valid")


def _transport_failure(code: Any) -> Failure:
    """Converts a `wasi:http` error code into a failure.

    It is safe to call a network error transient. The host changes the kind to unknown if this request was
    sent, or if an earlier request took effect.
    """
    match type(code).__name__.removeprefix("ErrorCode_"):
        case "HttpRequestDenied":
            return Failure("http.denied", "the host refused the request")
        case "HttpRequestBodySize" | "HttpResponseBodySize":
            return Failure("http.too_large", "the body is over the tool's `max-body`")
        case "HttpResponseContentCoding":
            return Failure.transient("http.undecodable", f"the answer cannot be decoded: {code.value}")
        case name:
            return no_answer(name)
