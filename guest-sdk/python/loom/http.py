"""A small blocking HTTP client for tools, over `wasi:http`.

The host decides what a tool may reach, follows no redirect, and swaps each secret's placeholder for its
value on the way out. It also decompresses each answer.
"""

import weakref
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from enum import Enum
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload
from urllib.parse import quote, urlencode, urlsplit

from . import _host, _json
from ._failure import Failure, from_host

__all__ = ["Response", "get", "post", "request"]

T = TypeVar("T")

_Params = Mapping[str, object] | Iterable[tuple[str, object]]

_WRITE = 4096
"""The most that one blocking write may hold."""
_READ = 64 << 10
_RESERVED = "%/:=&?~+!$,;'@()*[]"

NO_NETWORK = (
    "a flow cannot reach the network, as a replay would do so again; "
    "make the request in a tool, and call that with `loom.step`"
)


class Response:
    """An answer whose body has yet to be read."""

    def __init__(self, response: Any) -> None:
        self.status: int = response.status()
        with response.headers() as headers:
            self._headers: list[tuple[str, bytes]] = headers.entries()
        body = response.consume()
        self._stream = body.stream()
        # What `success` has read of the body, or the failure to read it, for `chunk` to hand on.
        self._read_ahead: bytes | Failure | None = None
        # The host traps if a body is dropped before its stream, and the garbage collector keeps no order.
        # `finalize` holds these resources out of the collector's reach until it has dropped them itself.
        self._close = weakref.finalize(self, _drop, self._stream, body, response)

    def header(self, name: str) -> str | None:
        """The first header of this name."""
        found = (value for key, value in self._headers if key.lower() == name.lower())
        return next((value.decode(errors="replace") for value in found), None)

    def success(self) -> Self:
        """Turns any status but 2xx into the failure `http.<status>`, as a `url` tool does.

        Its message quotes the body, and a JSON body is its data.
        """
        if 200 <= self.status < 300:
            return self
        try:
            self._read_ahead = explanation = self._read(self._stream.read)
        except Failure as failure:
            self._read_ahead = failure
            explanation = None
        raise from_host(_host.http_answers.refusal(self.status, self._headers, explanation or b""))

    def chunk(self) -> bytes | None:
        """The next piece of the body as soon as it arrives, or `None` at its end."""
        return self._read(self._stream.blocking_read)

    def _read(self, read: Callable[[int], bytes]) -> bytes | None:
        ahead = self._read_ahead
        self._read_ahead = None
        if isinstance(ahead, Failure):
            raise ahead
        if ahead:
            return ahead
        if not self._close.alive:
            return None
        try:
            return bytes(read(_READ))
        except _host.results.Err as error:
            self._close()
            if isinstance(error.value, _host.streams.StreamError_Closed):
                return None
            code = _host.http.http_error_code(error.value.value)
        raise _unanswered(code or _host.http.ErrorCode_HttpResponseIncomplete())

    def text(self) -> str:
        """The rest of the body, decoded by the charset that the answer declares, or else as UTF-8."""
        try:
            return str(_host.http_answers.text(self._headers, self.bytes(), False))
        except _host.results.Err as error:
            raise from_host(error.value) from None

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


def _drop(*resources: Any) -> None:
    for resource in resources:
        resource.finalizer()


class _Options(TypedDict, total=False):
    params: _Params | None
    headers: Mapping[str, object] | None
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
    params: _Params | None = None,
    headers: Mapping[str, object] | None = None,
    body: bytes | str | None = None,
    json: object = None,
) -> Response:
    """Sends a request, and waits for the head of the answer. Any status is an answer.

    A parameter or header that is `None` is left out, and one that is a list is sent once for each item.
    """
    if _host.role == "flow":
        raise RuntimeError(NO_NETWORK)
    _host.require("tool", "loom.http")
    query = urlencode(_pairs(params or {}))
    fields = {name.lower(): value for name, value in (headers or {}).items() if value is not None}
    if json is not None:
        body = _json.encode(json)
        fields.setdefault("content-type", "application/json")
    content = body.encode() if isinstance(body, str) else body
    if content is not None:
        fields["content-length"] = len(content)
    try:
        outgoing = _prepare(method.upper(), url, query, _pairs(fields))
    except (_host.results.Err, ValueError):
        raise Failure("http.malformed", "the request's method, URL or headers are not valid") from None
    try:
        return Response(_exchange(outgoing, content))
    except _host.results.Err as error:
        raise _unanswered(error.value) from None


def _pairs(values: _Params) -> list[tuple[str, bytes]]:
    """Parameters or headers, as they are sent."""
    pairs: list[tuple[str, bytes]] = []
    for name, value in values.items() if isinstance(values, Mapping) else values:
        is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Enum)
        items = value if isinstance(value, Iterable) and is_several else [value]
        pairs += [(name, _spell(name, item)) for item in items if item is not None]
    return pairs


def _spell(name: str, value: object) -> bytes:
    """A value as servers expect it, which is not always as `str` writes it."""
    match value:
        case Enum():
            return _spell(name, value.value)
        case bytes():
            return value
        case bool():
            return b"true" if value else b"false"
        case date():
            return value.isoformat().encode()
        case Mapping() | list() | tuple() | set():
            raise TypeError(
                f"`{name}` holds a nested {type(value).__name__}; make it text, as with `json.dumps`"
            )
    return str(value).encode()


def _prepare(method: str, url: str, params: str, fields: list[tuple[str, bytes]]) -> Any:
    wasi, parts = _host.http, urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise Failure("http.malformed", "the request's URL must start with http:// or https://")
    query = "&".join(filter(None, [parts.query, params]))
    entries = [(_host.text(name), value) for name, value in fields]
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
        case "HttpResponseContentCoding":
            return Failure.transient("http.undecodable", f"the answer cannot be decoded: {code.value}")
        case name:
            return Failure.transient("http.network", f"the request got no answer: {name}")
