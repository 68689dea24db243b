"""A small blocking HTTP client for tools, built on `wasi:http`.

The host decides which origins a tool may reach, and it does not follow redirects. It replaces each secret's
placeholder with the real value as it sends a request, and it decompresses each response.
"""

from collections.abc import Iterable, Mapping
from datetime import date
from enum import Enum
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload
from urllib.parse import quote, urlencode, urlsplit

from . import _host, _json
from ._failure import Failure, from_host
from ._net.errors import NO_NETWORK_IN_FLOW
from ._net.exchange import Exchange, RequestHead, malformed, wait

__all__ = ["Response", "get", "post", "request"]

T = TypeVar("T")

_Params = Mapping[str, object] | Iterable[tuple[str, object]]

_URL_SAFE_CHARACTERS = "%/:=&?~+!$,;'@()*[]"


class Response:
    """An HTTP response. The status and headers have arrived, and the body is read on demand."""

    def __init__(self, status: int, exchange: Exchange) -> None:
        self.status = status
        self._headers = exchange.headers
        self._exchange = exchange
        # The bytes that `success` read from the body, or the failure of that read. `chunk` returns it next.
        self._read_ahead: bytes | Failure | None = None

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
            explanation = self._read()
            self._read_ahead = explanation
        except Failure as failure:
            self._read_ahead = failure
            explanation = None
        raise from_host(_host.http_answers.refusal(self.status, self._headers, explanation or b""))

    def chunk(self) -> bytes | None:
        """Returns the next chunk of the body as soon as it arrives, or `None` at the end of the body."""
        while (data := self._read()) == b"":
            wait(self._exchange.sources(wants_body=True))
        return data

    def _read(self) -> bytes | None:
        ahead = self._read_ahead
        self._read_ahead = None
        if isinstance(ahead, Failure):
            raise ahead
        return ahead or self._exchange.read()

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
        head = _build_head(method.upper(), url, query, _encode_pairs(fields), content is not None)
    except ValueError:
        raise malformed() from None
    return _send(Exchange(head), content or b"")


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


def _build_head(
    method: str, url: str, params: str, fields: list[tuple[str, bytes]], has_body: bool
) -> RequestHead:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise Failure("http.malformed", "the request's URL must start with http:// or https://")
    query = "&".join(filter(None, [parts.query, params]))
    path = parts.path or "/"
    target = quote(f"{path}?{query}" if query else path, _URL_SAFE_CHARACTERS)
    return RequestHead(method, parts.scheme == "https", parts.netloc, target, fields, has_body)


def _send(exchange: Exchange, content: bytes) -> Response:
    exchange.write(content)
    exchange.end_body()
    try:
        exchange.advance()
        while exchange.status is None or exchange.is_uploading:
            wait(exchange.sources(wants_body=False))
            exchange.advance()
    except Failure:
        exchange.close()
        raise
    return Response(exchange.status, exchange)
