"""HTTP client libraries, over http and https."""

import asyncio
import hashlib
import http.client
import io
import json
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import aiohttp
import httpx
import httpx2
import requests
import urllib3

from suite import case

LARGE = bytes(range(256)) * 12_000


def seen(echo, *headers):
    """Returns the parts of an echoed request that do not depend on the runtime."""
    return [echo["method"], echo["target"], echo["body"], *(echo["headers"].get(name) for name in headers)]


def digest(data):
    return [len(data), hashlib.sha256(data).hexdigest()]


def raised(function, *kinds):
    """Returns which of `kinds` the error of `function` belongs to."""
    try:
        function()
    except Exception as error:
        return [isinstance(error, kind) for kind in kinds]
    raise AssertionError("the call did not fail")


@case(network=True)
def urlopen(mock):
    results = []
    for base in (mock.url, mock.secure):
        request = urllib.request.Request(f"{base}/echo?a=%C3%A9", b"x=1", {"X-Name": "caf\xe9"})
        with urllib.request.urlopen(request, timeout=60) as response:
            results += [response.status, response.reason, seen(json.load(response), "x-name", "host")]
        results.append(seen(json.load(urllib.request.urlopen(f"{base}/redirect"))))
    try:
        urllib.request.urlopen(f"{mock.url}/status/404")
    except urllib.error.HTTPError as error:
        results += [error.code, error.reason, error.read().decode()]
    return results


@case(network=True)
def http_client_keeps_alive(mock):
    connection = http.client.HTTPConnection(urlsplit(mock.url).netloc)
    results = []
    sockets = set()
    for method, path in [
        ("HEAD", "/echo"),
        ("GET", "/status/204"),
        ("GET", "/status/304"),
        ("GET", "/chunked"),
    ]:
        connection.request(method, path)
        response = connection.getresponse()
        results.append([response.status, response.read().decode()])
        sockets.add(connection.sock)
    connection.request("PUT", "/echo", iter([b"one", b"two"]))
    return [results, len(sockets), seen(json.load(connection.getresponse()), "transfer-encoding")]


@case("requests", network=True)
def requests_session(mock):
    results = []
    with requests.Session() as session:
        for base in (mock.url, mock.secure):
            session.get(f"{base}/status/200?set-cookie=a%3D1;path%3D/&set-cookie=b%3D2;path%3D/")
            echo = session.post(f"{base}/echo", json={"é": 1}, auth=("ada", "pw"), params={"q": "a b"}).json()
            results.append(seen(echo, "cookie", "authorization", "content-length"))
            results.append([session.get(f"{base}/{coding}").text for coding in ("gzip", "deflate")])
            results.append(seen(session.post(f"{base}/redirect?status=307", data="kept").json()))
        results.append(raised(session.get(f"{mock.url}/status/500").raise_for_status, requests.HTTPError))
    return results


@case("requests", network=True)
def requests_large_bodies(mock):
    parts = (LARGE[at : at + 100_000] for at in range(0, len(LARGE), 100_000))
    bodies = [LARGE, io.BytesIO(LARGE), parts]
    return [digest(requests.post(f"{mock.secure}/mirror", data=body).content) for body in bodies]


@case("requests", network=True)
def requests_streams(mock):
    """The mock sends its second event only after the client has reacted to the first."""
    lines = []
    with requests.get(f"{mock.url}/held", stream=True) as response:
        for line in response.iter_lines():
            lines.append(line.decode())
            requests.post(f"{mock.url}/release")
    return lines


@case("requests", "httpx", network=True)
def timeouts_and_broken_answers(mock):
    return [
        raised(lambda: requests.get(f"{mock.url}/hang", timeout=(60, 0.05)), requests.ReadTimeout),
        raised(
            lambda: httpx.get(f"{mock.url}/hang", timeout=httpx.Timeout(60, read=0.05)), httpx.ReadTimeout
        ),
        raised(lambda: requests.get(f"{mock.url}/drop"), requests.ConnectionError),
        raised(lambda: requests.get(f"{mock.url}/truncated"), requests.exceptions.ChunkedEncodingError),
        raised(lambda: httpx.get(f"{mock.url}/truncated"), httpx.TransportError),
    ]


@case("urllib3", network=True)
def urllib3_retries(mock):
    pool = urllib3.PoolManager(retries=urllib3.Retry(3, status_forcelist=[503]))
    response = pool.request("GET", f"{mock.secure}/flaky")
    form = pool.request("POST", f"{mock.url}/echo", fields={"f": ("a.txt", "text")}, multipart_boundary="b")
    return [response.json(), len(response.retries.history), seen(form.json(), "content-type")]


@case("httpx", "httpx2", network=True)
def httpx_sync(mock):
    results = []
    for library in (httpx, httpx2):
        with library.Client(base_url=mock.secure, follow_redirects=True, timeout=60) as client:
            results.append(seen(client.put("/redirect?status=308", json=[1]).json(), "content-type"))
            results.append(client.get("/gzip").text)
            with client.stream("GET", "/sse") as response:
                results.append([response.http_version, *response.iter_lines()])
    return results


async def upload():
    for at in range(0, len(LARGE), 1_000_000):
        yield LARGE[at : at + 1_000_000]
        await asyncio.sleep(0.001)


@case("httpx", "httpx2", network=True)
async def httpx_async(mock):
    results = []
    for library, base in [(httpx, mock.url), (httpx, mock.secure), (httpx2, mock.secure)]:
        async with library.AsyncClient(base_url=base, timeout=60) as client:
            results.append(digest((await client.post("/mirror", content=upload())).content))
            async with client.stream("GET", "/held") as response:
                async for line in response.aiter_lines():
                    results.append(line)
                    await client.post("/release")
            try:
                await client.get("/hang", timeout=library.Timeout(60, read=0.05))
            except library.ReadTimeout:
                results.append("timed out")
    return results


@case("httpx", network=True)
async def requests_overlap(mock):
    """The mock answers only when five requests are open. Forty requests are more than `max-requests`."""
    async with httpx.AsyncClient(base_url=mock.url, timeout=60) as client:
        together = await asyncio.gather(*(client.get("/together") for _ in range(5)))
        many = await asyncio.gather(*(client.post("/slow", content=str(n)) for n in range(40)))
    return [response.text for response in together + many]


@case("httpx", network=True)
async def a_request_waits_for_streams_whose_readers_are_busy(mock):
    async def read_slowly(client):
        async with client.stream("GET", "/chunked") as response:
            await asyncio.sleep(0.2)
            return (await response.aread()).decode()

    async with httpx.AsyncClient(base_url=mock.url, timeout=60) as client:
        return await asyncio.gather(*(read_slowly(client) for _ in range(20)))


@case("aiohttp", network=True)
async def aiohttp_session(mock):
    results = []
    async with aiohttp.ClientSession() as session:
        for base in (mock.url, mock.secure):
            results.append(seen(await (await session.post(f"{base}/echo", json={"a": 1})).json(), "host"))
            results.append(digest(await (await session.post(f"{base}/mirror", data=upload())).read()))
            results.append(await (await session.get(f"{base}/gzip")).text())
            responses = await asyncio.gather(*(session.get(f"{base}/together") for _ in range(5)))
            results.append([await response.text() for response in responses])
    return results


@case("requests", network=True)
def asyncio_run_and_to_thread(mock):
    async def main():
        response = await asyncio.to_thread(requests.get, f"{mock.url}/chunked")
        nested = await asyncio.to_thread(asyncio.run, asyncio.sleep(0.001, "nested"))
        failed = await asyncio.gather(asyncio.to_thread(int, "x"), return_exceptions=True)
        return [response.text, nested, type(failed[0]).__name__]

    return asyncio.run(main())
