"""Lets each HTTP client fail uncaught, so that the test can compare the failure with that of `loom.http`."""

import asyncio
import json
import urllib.request

import aiohttp
import httpx
import loom
import requests


async def with_httpx(url):
    async with httpx.AsyncClient() as client:
        await client.get(url)


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session:
        await session.get(url)


def replacing_the_error(url):
    try:
        requests.get(url)
    except requests.ConnectionError as error:
        raise LookupError("the program's own error") from error


def failing_in_the_fallback(url):
    try:
        requests.get(url)
    except requests.ConnectionError:
        json.loads("a damaged cache")


CLIENTS = {
    "loom.http": loom.http.get,
    "urllib": urllib.request.urlopen,
    "requests": requests.get,
    "httpx": httpx.get,
    "async httpx": with_httpx,
    "aiohttp": with_aiohttp,
    "replaced": replacing_the_error,
    "fallback": failing_in_the_fallback,
}


async def send(client, url):
    if asyncio.iscoroutine(result := CLIENTS[client](url)):
        await result


@loom.tool
async def uncaught(job: tuple[str, str]) -> None:
    await send(*job)


async def failures_in_tool(url):
    found = {}
    for client in CLIENTS:
        try:
            await uncaught.step((client, url))
        except loom.Failure as failure:
            root = failure.root()
            found[client] = {"code": root.code, "kind": root.kind, "message": root.message}
    return found


async def errors_in_flow(url):
    found = {}
    for client in CLIENTS:
        try:
            await send(client, url)
        except Exception as error:
            found[client] = repr(error)
    return found


@loom.flow
async def failures(mock: dict):
    return {
        "denied": await failures_in_tool(mock["denied"]),
        "unsent": await failures_in_tool(mock["notTls"]),
        "inFlow": await errors_in_flow(mock["url"]),
    }
