"""Tests flows on a real Loom server that keeps its data in memory, with mocked tools and a clock that skips.

Under pytest, the fixture `loom_server` gives each test its own `TestServer`.
"""

from ._mocks import Mock
from ._server import TestServer

__all__ = ["Mock", "TestServer"]
