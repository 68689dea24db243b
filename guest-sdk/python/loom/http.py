"""A small blocking HTTP client for tools, over `wasi:http`.

The host decides what a tool may reach, follows no redirect, and swaps each secret's placeholder for its
value on the way out.
"""

from collections.abc import Mapping
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload
from urllib.parse import quote, urlencode, urlsplit

from . import _host, _json
from ._failure import Failure, FailureKind

__all__ = ["Response", "get", "post", "request"]

T = TypeVar("T")

_WRITE = 4096
"""The most that one blocking write may hold."""
_RESERVED = "%/:=&?~+!$,;'@()*[]"

NO_NETWORK = (
    "a flow cannot reach the network, as a replay would do so again; "
    "make the request in a tool, and call that with `loom.step`"
)


class Response:
    """An answer whose body has yet to be read."""

    def __init__(self, response: Any) -> None:
        self.status: int = response.status()
        self._headers: list[tuple[str, bytes]] = response.headers().entries()
        body = response.consume()
        self._stream = body.stream()
        self._resources = [self._stream, body, response]

    def __del__(self) -> None:
        # In this order, as the host traps if a body is dropped before its stream.
        for resource in self._resources:
            resource.finalizer()

    def header(self, name: str) -> str | None:
        """The first header of this name."""
        found = (value for key, value in self._headers if key.lower() == name.lower())
        return next((value.decode(errors="replace") for value in found), None)

    def success(self) -> Self:
        """Turns any status but 2xx into the failure `http.<status>`, of the same kind as a `url` tool's."""
        if 200 <= self.status < 300:
            return self
        kind: FailureKind = "unknown" if self.status >= 500 else "permanent"
        pause = self.header("retry-after") or ""
        raise Failure(
            f"http.{self.status}",
            f"the server answered {self.status}",
            kind="transient" if self.status in (408, 429, 503) else kind,
            retry_after=int(pause) if pause.isdecimal() else None,
        )

    def chunk(self) -> bytes | None:
        """The next piece of the body as soon as it arrives, or `None` at its end."""
        try:
            return bytes(self._stream.blocking_read(64 << 10))
        except _host.results.Err as error:
            if isinstance(error.value, _host.streams.StreamError_Closed):
                return None
            code = _host.http.http_error_code(error.value.value)
        raise _unanswered(code or _host.http.ErrorCode_HttpResponseIncomplete())

    def text(self) -> str:
        """The rest of the body, which must be UTF-8."""
        return self.bytes().decode()

    @overload
    def json(self, kind: type[T]) -> T: ...
    @overload
    def json(self, kind: object = Any) -> Any: ...
    def json(self, kind: object = Any) -> Any:
        """The rest of the body, as JSON of the type `kind`."""
        return _json.decode(self.text(), kind)

    def bytes(self) -> bytes:
        """The rest of the body."""
        return b"".join(iter(self.chunk, None))


class _Options(TypedDict, total=False):
    params: Mapping[str, object] | None
    headers: Mapping[str, str] | None
    body: bytes | str | None
    json: object


def get(url: str, **options: Unpack[_Options]) -> Response:
    """Sends a GET, as `request` does."""
    return request("GET", url, **options)


def post(url: str, **options: Unpack[_Options]) -> Response:
    """Sends a POST, as `request` does."""
    return request("POST", url, **options)


def request(
    method: str,
    url: str,
    *,
    params: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
    body: bytes | str | None = None,
    json: object = None,
) -> Response:
    """Sends a request, and waits for the head of the answer. Any status is an answer."""
    if _host.role == "flow":
        raise RuntimeError(NO_NETWORK)
    _host.require("tool", "loom.http")
    method, fields = method.upper(), {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        body = _json.encode(json)
        fields.setdefault("content-type", "application/json")
    content = body.encode() if isinstance(body, str) else body
    if content is not None:
        fields["content-length"] = str(len(content))
    try:
        outgoing = _prepare(method, url, urlencode(params or {}, doseq=True), fields)
    except (_host.results.Err, ValueError):
        raise Failure("http.malformed", "the request's method, URL or headers are not valid") from None
    try:
        return Response(_exchange(outgoing, content))
    except _host.results.Err as error:
        raise _unanswered(error.value) from None


def _prepare(method: str, url: str, params: str, fields: dict[str, str]) -> Any:
    wasi, parts = _host.http, urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise Failure("http.malformed", "the request's URL must start with http:// or https://")
    query = "&".join(filter(None, [parts.query, params]))
    entries = [(_host.text(name), value.encode()) for name, value in fields.items()]
    outgoing = wasi.OutgoingRequest(wasi.Fields.from_list(entries))
    outgoing.set_method(wasi.Method_Other(_host.text(method)))
    outgoing.set_scheme(wasi.Scheme_Https() if parts.scheme == "https" else wasi.Scheme_Http())
    outgoing.set_authority(_host.text(parts.netloc))
    outgoing.set_path_with_query(quote((parts.path or "/") + (query and f"?{query}"), _RESERVED))
    return outgoing


def _exchange(outgoing: Any, content: bytes | None) -> Any:
    body = None if content is None else outgoing.body()
    with _host.outgoing_handler.handle(outgoing, None) as answer:
        if content is not None and _write(body, content):
            _host.http.OutgoingBody.finish(body, None)
        with answer.subscribe() as ready:
            ready.block()
        result = answer.get().value
    if isinstance(result, _host.results.Err):
        raise _unanswered(result.value)
    return result.value


def _write(body: Any, content: bytes) -> bool:
    with body.write() as stream:
        try:
            for at in range(0, len(content), _WRITE):
                stream.blocking_write_and_flush(bytes(content[at : at + _WRITE]))
        except _host.results.Err:
            # A write fails only if the request has, and then the answer says why.
            return False
    return True


def _unanswered(code: Any) -> Failure:
    """The host makes a transient failure unknown if this request was sent, or an earlier one took effect."""
    match type(code).__name__.removeprefix("ErrorCode_"):
        case "HttpRequestDenied":
            return Failure("http.denied", "the host refused the request")
        case "HttpRequestBodySize" | "HttpResponseBodySize":
            return Failure("http.too_large", "the body is over the tool's `max-body`")
        case name:
            return Failure.transient("http.network", f"the request got no answer: {name}")
