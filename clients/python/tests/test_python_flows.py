"""A test imports the file that defines a project's flows."""

import pytest
from loom_client import ExecutionFailed
from loom_client.testing import TestServer
from reminders import notify, remind


@pytest.mark.loom("python_flows")
def test_a_mock_can_call_the_real_function(loom_server: TestServer) -> None:
    loom_server.mock(notify.id, lambda name: notify(name).upper())
    assert loom_server.client.run(remind.id, "Ada") == "DEAR ADA"
    with pytest.raises(ExecutionFailed, match="nameless"):
        loom_server.client.run(remind.id, "")
