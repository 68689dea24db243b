from collections.abc import Iterator

import pytest
from loom_client import Client
from loom_client.testing import TestServer
from support import Proxy


@pytest.fixture(scope="session")
def shop() -> Iterator[TestServer]:
    """One server for all the tests that leave its clock alone."""
    with TestServer("shop") as server:
        server.mock("charge", lambda cents: f"paid {cents}")
        yield server


@pytest.fixture
def client(shop: TestServer, monkeypatch: pytest.MonkeyPatch) -> Iterator[Client]:
    """An ordinary client, which does not skip time."""
    monkeypatch.setenv("LOOM_SERVER", shop.url)
    monkeypatch.setenv("LOOM_TOKEN", shop.token)
    with Client() as client:
        yield client


@pytest.fixture
def proxy(shop: TestServer) -> Iterator[Proxy]:
    with Proxy(shop.url) as proxy:
        yield proxy


@pytest.fixture
def proxied(shop: TestServer, proxy: Proxy) -> Iterator[Client]:
    with Client(proxy.url, shop.token) as client:
        yield client
