"""`loom_client.testing`, used through its pytest fixture."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from loom_client import CompleteLater, ExecutionFailed, Failure, LoomError, WaitTimeout, Worker, current_task
from loom_client.testing import TestServer
from support import running, until

START = datetime(2030, 1, 1, tzinfo=UTC)

pytestmark = pytest.mark.loom("shop", start_time=START)


def test_a_trial_is_charged_after_30_days(loom_server: TestServer) -> None:
    charge = loom_server.mock("charge", lambda cents: "paid")
    trial = loom_server.client.start("trial")

    loom_server.advance("29d")
    assert trial.request("phase") == "free"
    assert trial.result() == "ended"  # This wait skips the remaining 31 days.
    assert charge.calls == [900]


def test_a_wait_skips_only_the_time_that_it_needs(loom_server: TestServer) -> None:
    async def charge(cents: int) -> int:
        await asyncio.sleep(cents % 3 * 0.05)
        return cents

    async def main() -> None:
        async with loom_server.async_client() as client:
            trial = await client.start("trial")
            for _ in range(5):
                assert await trial.request("charge") == 1
            assert await trial.request("nap") == "rested"
            assert await client.run("order", {"item": "lamp", "cents": 2}) == 2
            with loom_server.real_time(), pytest.raises(WaitTimeout, match="timer"):
                await trial.result(timeout=0.3)

    loom_server.mock("charge", charge)
    asyncio.run(main())
    assert timedelta(hours=1) <= loom_server.now() - START < timedelta(hours=2)


def test_a_mock_can_fail_and_a_missing_mock_is_named(loom_server: TestServer) -> None:
    def decline(_: int) -> None:
        raise Failure.permanent("declined", "the card is declined")

    def insist(cents: int) -> None:
        assert cents == 1, "the wrong amount"

    order = {"item": "lamp", "cents": 900}
    loom_server.mock("double", lambda value: "mocked")
    assert loom_server.client.run("work", [["double", 2]]) == ["mocked"]
    with pytest.raises(ExecutionFailed, match="`charge` has no mock"):
        loom_server.client.run("order", order)
    loom_server.mock("charge", decline)
    with pytest.raises(ExecutionFailed, match="declined"):
        loom_server.client.run("order", order)
    loom_server.mock("charge", insist)
    with pytest.raises(AssertionError, match="the wrong amount"):
        loom_server.client.run("order", order)
    with pytest.raises(LoomError, match="does not send the tool `chrage`"):
        loom_server.mock("chrage", insist)


def test_a_real_worker_and_a_pure_tool_run_unmocked(loom_server: TestServer) -> None:
    handles = []

    def keep(_: object) -> None:
        handles.append(current_task().attempt)
        raise CompleteLater("7d")

    client = loom_server.client
    with running(Worker("media", {"once": keep}, client=client)):
        work = client.start("work", [["double", 2], ["once", None]])
        until(lambda: handles)
    loom_server.advance("6d")
    client.complete_task(handles[0], "late")
    assert work.result() == [4, "late"]


def test_a_server_that_cannot_start_says_why(monkeypatch: pytest.MonkeyPatch) -> None:
    with TestServer("shop") as server, pytest.raises(LoomError, match="`chrage`, which is not a tool"):
        server.mock("chrage", print)
        server.now()
    monkeypatch.setenv("LOOM_BIN", "./no-such-program")
    with TestServer("shop") as server, pytest.raises(LoomError, match="set LOOM_BIN"):
        server.now()
