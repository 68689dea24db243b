"""Sockets and TLS below the client libraries, and the errors for what a tool cannot do."""

import asyncio
import http.client
import os
import select
import selectors
import smtplib
import socket
import ssl
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import httpx
import requests

from suite import case


def address(url):
    return urlsplit(url).hostname, urlsplit(url).port


def request(url, path, *headers):
    return "\r\n".join([f"GET {path} HTTP/1.1", f"Host: {urlsplit(url).netloc}", *headers, "", ""]).encode()


def refusal(function, kind, phrase):
    """Returns true if `function` raises `kind` with `phrase` in its message. Otherwise says what happened."""
    try:
        return f"returned {function()!r}"
    except Exception as error:
        return (isinstance(error, kind) and phrase in str(error)) or repr(error)


@case(network=True)
def pipelined_requests_written_a_byte_at_a_time(mock):
    with socket.create_connection(address(mock.url)) as sock:
        idle = select.select([sock], [sock], [], 0)
        for byte in request(mock.url, "/status/201") + request(mock.url, "/status/202", "Connection: close"):
            sock.send(bytes([byte]))
        with selectors.DefaultSelector() as selector:
            selector.register(sock, selectors.EVENT_READ)
            ready = selector.select(60)
        peeked = sock.recv(8, socket.MSG_PEEK)
        lines = sock.makefile("rb").read().decode().split("\r\n")
    return [[len(group) for group in idle], len(ready), peeked.decode(), [x for x in lines if "HTTP/" in x]]


@case(network=True)
async def asyncio_streams(mock):
    results = []
    for url, context in [(mock.url, None), (mock.secure, ssl.create_default_context())]:
        reader, writer = await asyncio.open_connection(*address(url), ssl=context)
        writer.write(f"GET /chunked HTTP/1.0\r\nHost: {urlsplit(url).netloc}\r\n\r\n".encode())
        results.append((await reader.read()).decode().split("\r\n\r\n")[1])
        writer.close()
        await writer.wait_closed()
    return results


@case(network=True, expected=["closed", "shut down", "dropped", True])
def a_request_is_sent_even_if_nobody_reads_the_answer(mock):
    def put(url, body):
        connection = http.client.HTTPConnection(*address(url))
        connection.request("PUT", "/bucket/unread", body)
        return connection

    def stored():
        return requests.get(f"{mock.url}/bucket/unread").text

    results = []
    put(mock.url, "closed").close()
    results.append(stored())
    put(mock.url, "shut down").sock.shutdown(socket.SHUT_RDWR)
    results.append(stored())
    put(mock.url, "dropped")
    results.append(stored())
    return [*results, refusal(lambda: put(mock.denied, "denied").close(), OSError, "refused the request")]


@case(network=True)
async def an_upload_outlasts_an_early_answer(mock):
    body = bytes(3_000_000)
    async with httpx.AsyncClient(timeout=60) as client:
        first = requests.put(f"{mock.early}/sync", data=body)
        second = await client.put(f"{mock.early}/async", content=body)
    sizes = [requests.get(f"{mock.early}/{name}").json() for name in ("sync", "async")]
    return [first.status_code, second.status_code, sizes]


@case(network=True, expected=[True, True, True])
def secrets_are_swapped_and_scrubbed(mock):
    token = os.environ["TOKEN"]
    answer = requests.get(f"{mock.url}/secret", headers={"authorization": f"Bearer {token}"}).json()
    return [answer["isReal"], answer["echo"] == f"Bearer {token}", "dummy" not in token]


@case(network=True, expected=[True] * 4)
def a_denial_is_the_connection_error_of_each_library(mock):
    cause = "the host refused the request"
    return [
        refusal(lambda: urllib.request.urlopen(mock.denied), urllib.error.URLError, cause),
        refusal(lambda: requests.get(mock.denied), requests.ConnectionError, cause),
        refusal(lambda: requests.post(mock.denied, data=bytes(2_000_000)), requests.ConnectionError, cause),
        refusal(lambda: httpx.get(mock.denied), httpx.NetworkError, cause),
    ]


@case(network=True, expected=[True] * 8)
def other_protocols_fail_at_once(mock):
    def talk(data):
        with socket.create_connection(address(mock.url)) as sock:
            sock.sendall(data)
            return sock.recv(100)

    async def await_greeting():
        reader, _writer = await asyncio.open_connection(*address(mock.url))
        return await reader.readline()

    return [
        refusal(lambda: talk(b"\0\0\0\x08\x04\xd2\x16/"), OSError, "another protocol"),
        refusal(lambda: talk(b"*1\r\n$4\r\nPING\r\n"), OSError, "another protocol"),
        refusal(lambda: talk(request(mock.url, "/", "Upgrade: websocket")), OSError, "WebSocket"),
        refusal(lambda: smtplib.SMTP(*address(mock.url)), OSError, "without having sent one"),
        refusal(lambda: asyncio.run(await_greeting()), OSError, "without having sent one"),
        refusal(lambda: socket.socket(type=socket.SOCK_DGRAM), OSError, "UDP"),
        refusal(lambda: socket.socket().listen(), OSError, "cannot listen"),
        refusal(lambda: requests.get(mock.url, proxies={"http": mock.url}), OSError, "set `proxy`"),
    ]


@case(network=True, expected=[True] * 5)
def tls_settings_that_the_host_cannot_honour_are_refused(mock):
    def connect(context, name="localhost"):
        return context.wrap_socket(socket.create_connection(address(mock.secure)), server_hostname=name)

    newest = ssl.create_default_context()
    newest.minimum_version = ssl.TLSVersion.TLSv1_3
    return [
        refusal(
            lambda: ssl.create_default_context().load_cert_chain("me.pem"), ssl.SSLError, "`client-cert`"
        ),
        refusal(lambda: connect(ssl.create_default_context(cadata="a root")), ssl.SSLError, "set `ca`"),
        refusal(lambda: connect(newest), ssl.SSLError, "TLS 1.3"),
        refusal(lambda: connect(ssl.create_default_context()).getpeercert(True), ssl.SSLError, "pin"),
        refusal(lambda: connect(ssl.create_default_context(), "other"), OSError, "name in the URL"),
    ]
