"""A worker in the test's own process."""

import asyncio
import json
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from loom_client import (
    ApiError,
    Client,
    CompleteLater,
    Execution,
    ExecutionFailed,
    Failure,
    TaskCancelled,
    Worker,
    current_task,
)
from loom_client.testing import TestServer
from support import Loss, Proxy, running, until

Functions = dict[str, Callable[[], Any]]


@pytest.fixture(scope="module")
def functions() -> Functions:
    return {}


@pytest.fixture(scope="class")
def worker(shop: TestServer, functions: Functions) -> Iterator[None]:
    """A worker whose tools take the name of one of `functions`, and call it."""
    tools = dict.fromkeys(["render", "once"], lambda name: functions[name]())
    with running(Worker("media", tools, client=shop.client)):
        yield


def doubt_of(execution: Execution[Any]) -> str:
    def messages() -> list[str]:
        return [wait["message"] for wait in execution.state()["waiting"] if wait["reason"] == "in-doubt"]

    until(messages)
    return messages()[0]


class TestOwnWorkers:
    """Each of these tests runs a worker of its own."""

    def test_tasks_are_batched_within_the_concurrency(self, proxy: Proxy, proxied: Client) -> None:
        barrier = asyncio.Barrier(10)
        active = []
        peak = 0

        async def render(number: int) -> int:
            nonlocal peak
            active.append(number)
            peak = max(peak, len(active))
            await barrier.wait()
            active.remove(number)
            return number + 2**60

        proxy.losses = [Loss("claim-many", b"attempt"), Loss("complete-many")]
        with running(Worker("media", {"render": render}, client=proxied, concurrency=10)):
            work = proxied.start("work", [["render", number] for number in range(30)])
            assert work.result() == [number + 2**60 for number in range(30)]
        assert (peak, proxy.losses) == (10, [])
        assert "STEP_RETRYING" not in [event["eventType"] for event in work.events()]
        batches = [json.loads(body)["results"] for path, body in proxy.calls if "complete-many" in path]
        assert max(map(len, batches)) > 1

    def test_a_stopping_worker_recovers_a_lost_claim(self, proxy: Proxy, proxied: Client) -> None:
        worker = Worker("media", {"once": str.upper}, client=proxied)
        proxy.losses = [Loss("claim-many", b"attempt", then=worker.stop)]
        work = proxied.start("work", [["once", "kept"]])
        asyncio.run(worker.serve())
        assert (work.result(timeout=30), proxy.losses) == (["KEPT"], [])

    def test_a_proxys_own_errors_are_an_outage(self, client: Client, proxy: Proxy, proxied: Client) -> None:
        def once(text: str) -> str:
            proxy.refusals = [404, 500, 521]
            return text.upper()

        proxy.refusals = [521]
        with running(Worker("media", {"once": once}, client=proxied, concurrency=1)):
            assert client.run("work", [["once", "kept"]], timeout=50) == ["KEPT"]

    def test_complete_later_outlasts_retry_for(self, shop: TestServer, client: Client, proxy: Proxy) -> None:
        def once(_: object) -> None:
            proxy.refusals = [503, 503]
            raise CompleteLater("7d")

        def keeps() -> list[Any]:
            return [json.loads(body) for _, body in proxy.calls if b"keepFor" in body]

        with (
            Client(proxy.url, shop.token, retry_for=0) as impatient,
            running(Worker("media", {"once": once}, client=impatient, concurrency=1)),
        ):
            work = client.start("work", [["once", None]])
            until(lambda: len(keeps()) == 3)
        client.complete_task(keeps()[0]["attempt"], "signed")
        assert work.result() == ["signed"]

    def test_a_bad_token_ends_a_worker(self, proxy: Proxy) -> None:
        with Client(proxy.url, "wrong") as stranger, pytest.raises(ApiError) as refusal:
            Worker("media", client=stranger).run()
        assert refusal.value.status == 401

    def test_an_unknown_queue_is_waited_for(
        self, proxy: Proxy, proxied: Client, caplog: pytest.LogCaptureFixture
    ) -> None:
        with running(Worker("medai", client=proxied)):
            until(lambda: len(proxy.calls) > 2)
        assert "medai" in caplog.text


@pytest.mark.usefixtures("worker")
class TestSharedWorker:
    def test_heartbeats_go_on_while_a_plain_function_blocks(
        self, client: Client, functions: Functions
    ) -> None:
        def block() -> int:
            threading.Event().wait(4)
            return current_task().number

        functions["block"] = block
        assert client.run("work", [["render", "block"]]) == [1]

    def test_progress_that_is_too_large_does_not_spoil_an_output(
        self, client: Client, functions: Functions
    ) -> None:
        def boast() -> str:
            current_task().report_progress("x" * 270_000)
            return "done"

        functions["boast"] = boast
        assert client.run("work", [["once", "boast"]], timeout=30) == ["done"]

    def test_a_failure_says_whether_to_retry(self, client: Client, functions: Functions) -> None:
        def flaky() -> Any:
            task = current_task()
            if task.number == 1:
                task.report_progress({"page": 7})
                task.report_usage(tokens=12, cost_usd=0.5)
                raise Failure.transient("busy", "try later")
            raise Failure.permanent("broken", "it cannot work", data=task.progress)

        functions["flaky"] = flaky
        work = client.start("work", [["render", "flaky"]])
        with pytest.raises(ExecutionFailed) as failed:
            work.result()
        assert (failed.value.code, failed.value.data) == ("broken", {"page": 7})
        [retry] = [event for event in work.events() if event["eventType"] == "STEP_RETRYING"]
        assert retry["metadata"]["usage"]["tokens"] == 12

    @pytest.mark.parametrize(
        ("function", "message"),
        [
            (lambda: 1 / 0, "ZeroDivisionError"),
            (lambda: next(iter([])), "StopIteration"),
            (lambda: {1}, "cannot be sent as JSON"),
            (lambda: "x" * 270_000, "cannot be reported"),
            (lambda: "x" * 20_000_000, "cannot be reported"),
        ],
    )
    def test_any_other_trouble_leaves_the_step_in_doubt(
        self, client: Client, functions: Functions, function: Callable[[], Any], message: str
    ) -> None:
        functions["trouble"] = function
        assert message in doubt_of(client.start("work", [["once", "trouble"]]))

    def test_a_cancellation_reaches_both_kinds_of_function(
        self, client: Client, functions: Functions
    ) -> None:
        notes: queue.Queue[str] = queue.Queue()

        def plain() -> None:
            notes.put("began")
            try:
                current_task().sleep("1h")
            except TaskCancelled:
                notes.put("plain stopped")
                raise

        async def awaiting() -> None:
            notes.put("began")
            try:
                await asyncio.sleep(3600)
            finally:
                await asyncio.sleep(0.01)
                notes.put("async stopped")

        functions.update(plain=plain, awaiting=awaiting)
        work = client.start("work", [["render", "plain"], ["render", "awaiting"]])
        assert [notes.get(timeout=60) for _ in range(2)] == ["began", "began"]
        work.cancel()
        assert {notes.get(timeout=60) for _ in range(2)} == {"plain stopped", "async stopped"}
        with pytest.raises(ExecutionFailed, match="cancelled"):
            work.result()

    def test_a_task_is_completed_by_its_handle(self, client: Client, functions: Functions) -> None:
        handles: queue.Queue[str] = queue.Queue()

        def ask_a_person() -> None:
            handles.put(current_task().attempt)
            raise CompleteLater("7d")

        functions["ask"] = ask_a_person
        work = client.start("work", [["once", "ask"]])
        handle = handles.get(timeout=60)
        assert client.keep_task(handle, "7d") is False
        client.complete_task(handle, "signed")
        assert work.result() == ["signed"]
        with pytest.raises(ApiError, match="attempt is over"):
            client.complete_task(handle, "twice")

        work = client.start("work", [["once", "ask"]])
        client.fail_task(handles.get(timeout=60), Failure.permanent("declined", "they said no"))
        with pytest.raises(ExecutionFailed, match="declined"):
            work.result()
