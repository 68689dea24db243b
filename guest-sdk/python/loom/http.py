"""A small blocking HTTP client for tools, built on `wasi:http`.

The host decides which origins a tool may reach, and it does not follow redirects. It replaces each secret's
placeholder with the real value as it sends a request, and it decompresses each response.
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

_MAX_WRITE_BYTES = 4096
"""WASI accepts at most this many bytes in one blocking write."""
_MAX_READ_BYTES = 64 << 10
_URL_SAFE_CHARACTERS = "%/:=&?~+!$,;'@()*[]"

NO_NETWORK_IN_FLOW = (
    "a flow cannot reach the network, because a replay would repeat the request; "
    "make the request in a tool, and call the tool with `loom.step`"
)


class Response:
    """An HTTP response. The status and headers have arrived, and the body is read on demand."""

    def __init__(self, response: Any) -> None:
        self.status: int = response.status()
        with response.headers() as headers:
            self._headers: list[tuple[str, bytes]] = headers.entries()
        body = response.consume()
        self._stream = body.stream()
        # The bytes that `success` read from the body, or the failure of that read. `chunk` returns it next.
        self._read_ahead: bytes | Failure | None = None
        # The host traps if a body is dropped before its stream, and the garbage collector frees objects in
        # any order. `finalize` keeps these resources alive until `_drop` drops them in the right order.
        self._close = weakref.finalize(self, _drop, self._stream, body, response)

    def header(self, name: str) -> str | None:
        """Returns the value of the first header called `name`, ignoring case, or `None` if there is none."""
        for key, value in self._headers:
            if key.lower() == name.lower():
                return value.decode(errors="replace")
        return None

    def success(self) -> Self:
        """Returns the response if its status is 2xx. Otherwise raises the failure `http.<status>`.

        It is the same failure that a `url` tool gives. Its message quotes the body. If the body is JSON, it
        also becomes the failure's data.
        """
        if 200 <= self.status < 300:
            return self
        try:
            explanation = self._read(self._stream.read)
            self._read_ahead = explanation
        except Failure as failure:
            self._read_ahead = failure
            explanation = None
        raise from_host(_host.http_answers.refusal(self.status, self._headers, explanation or b""))

    def chunk(self) -> bytes | None:
        """Returns the next chunk of the body as soon as it arrives, or `None` at the end of the body."""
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
            return bytes(read(_MAX_READ_BYTES))
        except _host.results.Err as error:
            self._close()
            if isinstance(error.value, _host.streams.StreamError_Closed):
                return None
            code = _host.http.http_error_code(error.value.value)
        raise _transport_failure(code or _host.http.ErrorCode_HttpResponseIncomplete())

    def text(self) -> str:
        """Reads the rest of the body as text, in the charset that the response declares or else in UTF-8."""
        try:
            return str(_host.http_answers.text(self._headers, self.bytes(), False))
        except _host.results.Err as error:
            raise from_host(error.value) from None

    @overload
    def json(self, kind: type[T]) -> T: ...
    @overload
    def json(self, kind: object = Any) -> Any: ...
    def json(self, kind: object = Any) -> Any:
        """Reads the rest of the body and parses it as JSON of the type `kind`."""
        return _json.decode(self.text(), kind)

    def bytes(self) -> bytes:
        """Reads the rest of the body."""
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
    """Sends a GET request. See `request` for the options."""
    return request("GET", url, **options)


def post(url: str, **options: Unpack[_Options]) -> Response:
    """Sends a POST request. See `request` for the options."""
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
    """Sends a request, and waits for the response's status and headers.

    An error status such as 404 does not raise. Call `Response.success` to turn it into a failure.

    Pass `body` to send bytes or text, or `json` to send a JSON value. `params` is added to the URL's query.
    A parameter or header whose value is `None` is omitted. If the value is a list, each item is sent
    separately.
    """
    if _host.role == "flow":
        raise RuntimeError(NO_NETWORK_IN_FLOW)
    _host.require_role("tool", "loom.http")
    query = urlencode(_encode_pairs(params or {}))
    fields = {name.lower(): value for name, value in (headers or {}).items() if value is not None}
    if json is not None:
        body = _json.encode(json)
        fields.setdefault("content-type", "application/json")
    content = body.encode() if isinstance(body, str) else body
    if content is not None:
        fields["content-length"] = len(content)
    try:
        outgoing = _build_request(method.upper(), url, query, _encode_pairs(fields))
    except (_host.results.Err, ValueError):
        raise Failure("http.malformed", "the request's method, URL or headers are not valid") from None
    try:
        return Response(_send(outgoing, content))
    except _host.results.Err as error:
        raise _transport_failure(error.value) from None


def _encode_pairs(values: _Params) -> list[tuple[str, bytes]]:
    """Encodes parameters or headers, with one pair for each item of a list."""
    pairs: list[tuple[str, bytes]] = []
    entries = values.items() if isinstance(values, Mapping) else values
    for name, value in entries:
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Enum):
            items = value
        else:
            items = [value]
        pairs += [(name, _encode_value(name, item)) for item in items if item is not None]
    return pairs


def _encode_value(name: str, value: object) -> bytes:
    """Encodes a value in the form that servers expect. For example, `True` becomes `true`."""
    match value:
        case Enum():
            return _encode_value(name, value.value)
        case bytes():
            return value
        case bool():
            return b"true" if value else b"false"
        case date():
            return value.isoformat().encode()
        case Mapping() | list() | tuple() | set():
            raise TypeError(
                f"`{name}` contains a nested {type(value).__name__}; "
                "convert it to a string, for example with `json.dumps`"
            )
    return str(value).encode()


def _build_request(method: str, url: str, params: str, fields: list[tuple[str, bytes]]) -> Any:
    wasi = _host.http
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise Failure("http.malformed", "the request's URL must start with http:// or https://")
    query = "&".join(filter(None, [parts.query, params]))
    entries = [(_host.wit_string(name), value) for name, value in fields]
    outgoing = wasi.OutgoingRequest(wasi.Fields.from_list(entries))
    outgoing.set_method(wasi.Method_Other(_host.wit_string(method)))
    outgoing.set_scheme(wasi.Scheme_Https() if parts.scheme == "https" else wasi.Scheme_Http())
    outgoing.set_authority(_host.wit_string(parts.netloc))
    path = parts.path or "/"
    path_with_query = f"{path}?{query}" if query else path
    outgoing.set_path_with_query(quote(path_with_query, _URL_SAFE_CHARACTERS))
    return outgoing


def _send(outgoing: Any, content: bytes | None) -> Any:
    body = None if content is None else outgoing.body()
    with _host.outgoing_handler.handle(outgoing, None) as pending:
        if content is not None and _write_body(body, content):
            _host.http.OutgoingBody.finish(body, None)
        with pending.subscribe() as ready:
            ready.block()
        result = pending.get().value
    if isinstance(result, _host.results.Err):
        raise _transport_failure(result.value)
    return result.value


def _write_body(body: Any, content: bytes) -> bool:
    with body.write() as stream:
        try:
            for at in range(0, len(content), _MAX_WRITE_BYTES):
                stream.blocking_write_and_flush(bytes(content[at : at + _MAX_WRITE_BYTES]))
        except _host.results.Err:
            # A write fails only if the whole request has failed. The pending response then reports the cause.
            return False
    return True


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
            return Failure.transient("http.network", f"the request got no answer: {name}")
