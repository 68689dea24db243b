"""A worker's process and a real server, which are killed with signals."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from loom_client import Client, Execution
from support import Proxy, RealServer, until


@dataclass
class Site:
    proxy: Proxy
    server: RealServer
    client: Client

    def render(self, folder: Path) -> Execution[Any]:
        """Starts a flow with one task, and waits until a worker has begun it."""
        execution = self.client.start("work", [["render", str(folder)]])
        until((folder / "attempt-1").exists)
        return execution

    def calls(self, part: str) -> list[bytes]:
        return [body for path, body in self.proxy.calls if part in path]


Spawn = Callable[[], subprocess.Popen[str]]


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    subprocess.run(["loom", "deploy", "shop"], check=True)
    with Proxy(None) as proxy:
        server = RealServer(proxy, tmp_path_factory.mktemp("server") / "log")
        try:
            with Client(proxy.url, server.token) as client:
                yield Site(proxy, server, client)
        finally:
            server.kill()


@pytest.fixture
def spawn_worker(site: Site) -> Iterator[Spawn]:
    environment = os.environ | {"LOOM_SERVER": site.proxy.url, "LOOM_TOKEN": site.server.token}
    site.proxy.calls.clear()

    def spawn() -> subprocess.Popen[str]:
        command = [sys.executable, "worker_process.py"]
        process = processes.enter_context(
            subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        )
        processes.callback(process.kill)
        return process

    with ExitStack() as processes:
        yield spawn
    # The proxy keeps a dead worker's claim open, and that claim could take the next test's task.
    until(lambda: not site.proxy.open_calls)


def attempts(folder: Path) -> list[str]:
    return sorted(file.name for file in folder.glob("attempt-*"))


def test_a_result_outlasts_a_kill_of_the_server(site: Site, spawn_worker: Spawn, tmp_path: Path) -> None:
    spawn_worker()
    execution = site.render(tmp_path)
    events = execution.events()
    sequences = [next(events)["sequence"]]
    site.server.kill()
    (tmp_path / "go").touch()
    until(lambda: "/v1/tasks/complete-many" in site.proxy.dropped)
    site.server.start()
    assert execution.result() == [0]
    assert attempts(tmp_path) == ["attempt-1"]
    sequences += [event["sequence"] for event in events]
    assert sequences == list(range(execution.state()["sequence"] + 1))
    assert site.client.run("work", [["render", str(tmp_path)]]) == [0]


def test_a_worker_drains_on_sigterm(site: Site, spawn_worker: Spawn, tmp_path: Path) -> None:
    worker = spawn_worker()
    execution = site.render(tmp_path)
    worker.send_signal(signal.SIGTERM)
    assert worker.stderr and any("finishing the running tasks" in line for line in worker.stderr)
    heartbeats = len(site.calls("heartbeat"))
    until(lambda: len(site.calls("heartbeat")) > heartbeats)
    (tmp_path / "go").touch()
    assert worker.wait(120) == 0
    assert execution.result() == [0]
    assert attempts(tmp_path) == ["attempt-1"]


def test_another_worker_goes_on_from_a_killed_ones_progress(
    site: Site, spawn_worker: Spawn, tmp_path: Path
) -> None:
    worker = spawn_worker()
    execution = site.render(tmp_path)
    # The worker sends the second heartbeat only once the server has taken the first.
    until(lambda: len(site.calls("heartbeat")) > 2)
    worker.kill()
    worker.wait()
    (tmp_path / "go").touch()
    spawn_worker()
    assert execution.result() == [1]
    assert attempts(tmp_path) == ["attempt-1", "attempt-2"]
