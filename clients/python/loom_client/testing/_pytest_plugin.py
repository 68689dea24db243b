"""The fixture `loom_server`. Installing the package registers this module with pytest."""

from collections.abc import Iterator
from typing import Any

import pytest

from ._server import TestServer


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "loom(manifest, **options): the arguments of the fixture `loom_server`",
    )


@pytest.fixture
def loom_server(request: pytest.FixtureRequest) -> Iterator[TestServer]:
    """A `TestServer` for the `loom.toml` in pytest's root folder.

    The mark `loom` passes it other arguments.
    """
    arguments: dict[str, Any] = {"manifest": "loom.toml"}
    # The closest mark comes first, and must win.
    for mark in reversed(list(request.node.iter_markers("loom"))):
        arguments |= dict(zip(["manifest"], mark.args, strict=False)) | dict(mark.kwargs)
    manifest = request.config.rootpath / arguments.pop("manifest")
    with TestServer(manifest, **arguments) as server:
        yield server
